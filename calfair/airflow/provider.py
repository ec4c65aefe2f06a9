"""What Airflow lists under Providers. Every Airflow process imports this module."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "calfair",
        "name": "calfair",
        "description": "A scheduled fairness and calibration monitor for scoring models.",
        "operators": [
            {"integration-name": "calfair", "python-modules": ["calfair.airflow.operators"]}
        ],
    }
