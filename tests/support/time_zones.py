from datetime import datetime
from zoneinfo import ZoneInfo

# UTC+14 and UTC-11: their dates always differ, and at least one differs from the date in UTC.
EASTERN_TIME_ZONE, WESTERN_TIME_ZONE = "Pacific/Kiritimati", "Pacific/Pago_Pago"


def get_local_date(time_zone):
    return datetime.now(ZoneInfo(time_zone)).date()


def set_time_zone(user_client, time_zone):
    user_client.patch("me/", time_zone=time_zone).raise_for_status()
