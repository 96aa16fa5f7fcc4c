from pathlib import Path

import click


@click.command("init")
@click.argument("file", default="sweeper.toml", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Write a sweeper.toml to start from. It never replaces a FILE that is there."""
    from .. import planning
    from ..base.errors import UsageError

    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(Path(planning.__file__).with_name("starter.toml").read_text(encoding="utf-8"))
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from error
    click.echo(f"wrote {file}", err=True)
