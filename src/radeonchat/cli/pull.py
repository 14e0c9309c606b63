"""`radeonchat pull`: downloads a model."""


import click

from radeonchat.base.settings import SettingsStore
from radeonchat.cli.output import json_option, print_json, say
from radeonchat.models import pull


@click.command()
@click.argument("address", metavar="REPO[:QUANT]")
@json_option
def command(address: str, as_json: bool) -> None:
    """Download a model from Hugging Face."""
    path = pull(address, SettingsStore().current, choose=lambda hub, repository: repository.variants[0])
    print_json({"path": str(path)}) if as_json else say(str(path))
