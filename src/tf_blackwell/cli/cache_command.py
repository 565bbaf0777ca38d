import click
from rich.filesize import decimal

from tf_blackwell.core.console import say, table
from tf_blackwell.core.errors import HostError
from tf_blackwell.engine import volume
from tf_blackwell.engine.builder import Builder
from tf_blackwell.engine.client import connect
from tf_blackwell.host import cache
from tf_blackwell.host.storage import cache_root
from tf_blackwell.runtime.startup.at_import import store

_KERNELS = "Kernels that runs compiled"


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Show the disk that the cache, compiled kernels and the engine's builder stages take."""
    if context.invoked_subcommand:
        return
    rows = [
        (what, cache.size_of(name), str(cache_root() / name))
        for name, what in cache.SECTIONS.items()
    ]
    rows.append((_KERNELS, cache.size_of_kernels(), str(store.location())))
    try:
        with connect() as engine:
            rows.append(("Builder stages", Builder(engine).size_of_stages(), "the engine"))
            rows.append((_KERNELS, volume.size_of_kernels(engine), f"the volume {volume.name()}"))
    except HostError as error:
        say(f"Not all that the engine holds is counted: {str(error).splitlines()[0]}")
    rows = [*(row for row in rows if row[1]), ("Total", sum(size for _, size, _ in rows), "")]
    click.echo(table([("WHAT", "SIZE", "WHERE"), *((a, decimal(n), b) for a, n, b in rows)]))


@command.command()
@click.option("--stages", is_flag=True, help="Free only the builder stages.")
@click.option("--compiled", is_flag=True, help="Also remove compiled wheels, which took hours.")
def clean(stages: bool, compiled: bool) -> None:
    """Free the cache, compiled kernels and builder stages. Images, downloads and reports stay."""
    cache.check_idle()
    sections = [] if stages else [name for name in cache.SECTIONS if name != "compiled"]
    freed = sum(map(cache.clear, [*sections, *(["compiled"] if compiled else [])]))
    freed += 0 if stages else cache.clear_kernels()
    try:
        with connect() as engine:
            builder = Builder(engine)
            before = builder.size_of_stages()
            builder.remove_stages()
            freed += before - builder.size_of_stages()
            freed += 0 if stages else volume.clear_kernels(engine)
    except HostError as error:
        if stages:
            raise
        say(f"Some of what the engine holds stays: {str(error).splitlines()[0]}")
    click.echo(f"Freed {decimal(freed)}")
    if not stages and (kept := cache.size_of("compiled")):
        click.echo(f"Kept {decimal(kept)} of compiled wheels; --compiled removes them")
