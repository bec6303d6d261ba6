from django.urls import path

from onnie.setup.first_run import views

urlpatterns = [
    path("", views.show_page),
    path("models/", views.list_models),
    path("test/", views.check_plan),
    path("local/", views.get_local_progress),
    path("finish/", views.finish_setup),
]
