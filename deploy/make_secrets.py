"""Write the secrets of docker-compose.yml to `.env` beside it, or to the file that is named.

Needs only the standard library.
"""

import secrets
import sys
from base64 import urlsafe_b64encode
from pathlib import Path

# Hexadecimal, so that they need no quoting in a URL, in JSON or in SQL.
NAMES = [
    "ADMIN_PASSWORD",
    "API_SECRET_KEY",
    "JWT_SECRET",
    "LEDGER_PASSWORD",
    "POSTGRES_PASSWORD",
    "REDIS_PASSWORD",
    "S3_SECRET_KEY",
]


def main(file: Path) -> None:
    values = {name: secrets.token_hex(32) for name in NAMES}
    values["FERNET_KEY"] = urlsafe_b64encode(secrets.token_bytes(32)).decode()
    try:
        file.touch(0o600, exist_ok=False)
    except FileExistsError:
        sys.exit(f"{file} exists. It is kept, because the databases were made with its passwords.")
    file.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
    print(f"Wrote {file}. Log in to Airflow as admin, with its ADMIN_PASSWORD.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / ".env")
