from django.urls import path

from engine.views import bots, chat, evaluations, files, search, sidebar, tools, usage, workspaces

urlpatterns = [
    path("", chat.redirect_home, name="home"),
    path("w/new/", workspaces.show_workspace_form, name="new_workspace"),
    path("w/<uuid:workspace_id>/", chat.show_new_chat, name="new_chat"),
    path("w/<uuid:workspace_id>/chats/", sidebar.list_chats, name="chat_list"),
    path("w/<uuid:workspace_id>/search/", search.render_search_results, name="search"),
    path(
        "w/<uuid:workspace_id>/search/results/", search.show_search_results, name="search_results"
    ),
    path("w/<uuid:workspace_id>/mentions/", search.render_mention_suggestions, name="mentions"),
    path("w/<uuid:workspace_id>/files/<uuid:id>/", files.show_file, name="file"),
    path("w/<uuid:workspace_id>/files/<uuid:id>/page-image/", files.show_page_image),
    path("w/<uuid:workspace_id>/bots/", bots.list_bots, name="bots"),
    path("w/<uuid:workspace_id>/bots/<uuid:id>/", bots.show_bot, name="bot"),
    path("w/<uuid:workspace_id>/bots/<uuid:id>/evaluations/", evaluations.list_evaluations),
    path("w/<uuid:workspace_id>/evaluations/<uuid:id>/", evaluations.show_evaluation),
    path("w/<uuid:workspace_id>/usage/", usage.show_usage, name="usage"),
    path("w/<uuid:workspace_id>/tools/", tools.show_tools, name="tools"),
    path("chats/<uuid:chat_id>/", chat.show_chat, name="chat"),
    path("chats/<uuid:chat_id>/changes/", chat.render_changed_turns, name="chat_changes"),
    path("chats/<uuid:chat_id>/earlier/", chat.render_earlier_turns, name="earlier_turns"),
    path("chats/<uuid:chat_id>/files/<uuid:id>/", files.show_chat_file, name="chat_file"),
    path("chats/<uuid:chat_id>/files/<uuid:id>/page-image/", files.show_chat_page_image),
]
