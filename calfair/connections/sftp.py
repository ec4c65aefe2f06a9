"""SFTP over a client that Airflow's hook has opened, since fsspec's own trusts any host key."""

from typing import Any

from fsspec.implementations.sftp import SFTPFileSystem


class OpenSFTP(SFTPFileSystem):
    cachable = False

    def __init__(self, client: Any) -> None:
        self.client = client
        super().__init__(host="")

    def _connect(self) -> None:
        self.ftp = self.client.open_sftp()
