"""Airflow's simple auth manager has no per-DAG access. This one has, as FAB and Keycloak do."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class GuestReadsOneDag(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **rest):
        if user.username == "guest" and details and details.id not in (None, "calfair_history"):
            return False
        return super().is_authorized_dag(user=user, details=details, **rest)
