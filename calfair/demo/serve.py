"""The demo monitor in a running Airflow: on this machine, or seeded for docker-compose.yml."""

import signal
import sys
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Annotated

import typer
import yaml

from calfair.connections import from_environment, storage_options
from calfair.demo import receivers, setup
from calfair.demo.local_airflow import LocalAirflow, write_dag_file
from calfair.errors import CalfairError

BUCKET = "calfair"
_STORE = {
    "path": f"s3://{BUCKET}/leads",
    "conn_id": "calfair_ledger",
    "storage_conn_id": "calfair_storage",
}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
Out = Annotated[Path, typer.Option(help="The folder for the generated leads and their monitor.")]


@app.command()
def local(out: Out, port: int = 8080) -> None:
    """Serve Airflow on loopback with the demo monitor, until Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), receivers.inbox() as inbox, receivers.webhook() as webhook:
        airflow = LocalAirflow(out / "airflow-home", setup.connections(inbox, webhook))
        airflow.refuse_busy(port)
        furnish(out, airflow)
        with airflow.serve(port) as services:
            typer.echo(f"Open http://127.0.0.1:{port}/plugin/fairness and log in as admin.")
            typer.echo(f"Put your own monitor files in {airflow.dags_folder.absolute()}.")
            typer.echo(f"The password is in {airflow.passwords_file}. Ctrl-C stops Airflow.")
            services.wait_until(lambda: False, patience=inf)


def furnish(out: Path, airflow: LocalAirflow) -> None:
    """Make the demo monitor and its Airflow the first time. After that, keep all that is there."""
    if not airflow.exists:
        typer.echo("Generating leads, training a model and replaying eight months...")
        airflow.add(setup.prepare(out))
    typer.echo("Starting Airflow...")
    airflow.create()
    airflow.watch_dags_folder()


@app.command()
def seed(out: Out) -> None:
    """Write the demo monitor with its store in PostgreSQL and S3, unless it is there already."""
    from s3fs import S3FileSystem

    dag_file = out / "demo_dag.py"
    if dag_file.exists():
        return
    storage = S3FileSystem(**storage_options(from_environment(_STORE["storage_conn_id"])))
    storage.makedirs(BUCKET, exist_ok=True)
    monitor_file = setup.prepare(out, history=False)
    settings = yaml.safe_load(monitor_file.read_bytes())
    settings["store"] = _STORE
    settings["source"]["part_rows"] = 75_000  # small, so that the first run is seen to fan out
    settings["notify"] = [each for each in settings["notify"] if each["type"] == "email"]
    monitor_file.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    write_dag_file(dag_file, monitor_file)


if __name__ == "__main__":
    try:
        app()
    except CalfairError as error:
        sys.exit(f"Error: {error}")
