"""The official wheel, with native kernels added."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tf_blackwell.core.errors import InputError
from tf_blackwell.host import pip, resources
from tf_blackwell.host.cache import cached_folder, is_cached
from tf_blackwell.host.storage import link_tree, write_lines
from tf_blackwell.locks.plan import Base, Plan
from tf_blackwell.matrix import compatibility, versions
from tf_blackwell.strategies import Strategy, Supply

if TYPE_CHECKING:
    from tf_blackwell.engine.client import Engine
    from tf_blackwell.wheels.retarget import Retargeting


class Retarget(Strategy):
    """`build` assembles on the host, where machine code is cached between builds and rows."""

    blocks = """
{% block install_tensorflow %}
COPY tensorflow/ /build/tensorflow/
{{ run }} sh /build/install-tensorflow.sh /build/tensorflow{{ options if portable else "" }}
{% endblock %}
{% block finish_tensorflow %}
{% if not portable %}
COPY libraries/ /opt/tf-blackwell/site-packages/
{% endif %}
{% endblock %}
"""

    def variables(self) -> dict[str, object]:
        spec = self.spec
        # Rows that differ only in older GPUs then share TensorFlow's layer.
        targets = compatibility.targets_to_assemble(spec.capabilities) or spec.capabilities
        cudnn, capabilities = versions.series(spec.cudnn_release), ",".join(map(str, targets))
        return {"options": f" --cuda {spec.cuda_release} --cudnn {cudnn} --cc {capabilities}"}

    def supply(self, plan: Plan, engine: "Engine", base: Base) -> Supply:
        def copy_prebuilt(context: Path, _: object) -> None:
            link_tree(self.wheel(plan).parent, context / "tensorflow")
            (context / "libraries").mkdir()

        def write(context: Path, start_building: Callable[[], None]) -> None:
            def retarget(parts: Path) -> None:
                def on_first() -> None:
                    link_tree(parts / "tensorflow", context / "tensorflow")
                    start_building()

                self._retargeting(plan).write_parts(parts, on_first)

            link_tree(cached_folder("image-parts", self._key(plan), retarget), context)

        claims = dict.fromkeys(self.spec.capabilities, "native")
        is_ready = plan.prebuilt and plan.prebuilt.cuda
        return Supply(claims, self._key(plan), copy_prebuilt if is_ready else write)

    def wheel(self, plan: Plan) -> Path:
        def retarget(folder: Path) -> None:
            try:
                self._retargeting(plan).write_wheel(folder)
            except InputError as error:
                if not plan.prebuilt:
                    raise
                advice = f"It came from {plan.prebuilt.origin}. --assemble does without it"
                raise InputError(f"{error}\n{advice}") from error

        return next(cached_folder("retargeted", self._key(plan), retarget).glob("*.whl"))

    def has_wheel(self, plan: Plan) -> bool:
        """Return whether `wheel` would take it from the cache."""
        return is_cached("retargeted", self._key(plan))

    def has_parts(self, plan: Plan) -> bool:
        """Return whether `supply` would take it from the cache."""
        return is_cached("image-parts", self._key(plan))

    def write_portable(self, plan: Plan, context: Path) -> None:
        folder = context / "tensorflow"
        copy = folder / resources.PACKAGE.name
        shutil.copytree(resources.PACKAGE, copy, ignore=resources.NOT_SOURCE)
        write_lines(folder / "locks/tool.txt", plan.tool)
        write_lines(
            folder / "locks/retarget.txt", [pip.exactly(plan.official_wheel), *plan.assembler]
        )

    def _retargeting(self, plan: Plan) -> "Retargeting":
        from tf_blackwell.wheels import requirements, retarget

        spec = self.spec
        if plan.prebuilt:
            wheel = plan.prebuilt.fetch(spec.python)
        else:
            wheel = pip.download_wheel(plan.official_wheel, spec.python)
        if not compatibility.is_known(spec.tensorflow):
            requirements.check_cuda_needs(wheel, spec)
        return retarget.Retargeting(
            wheel, spec.capabilities, spec.cuda_release, spec.cudnn_release, plan.assembler
        )

    def _key(self, plan: Plan) -> str:
        """Return all that the result depends on."""
        from tf_blackwell.wheels.label import recipe_digest

        spec = self.spec
        added = compatibility.targets_to_assemble(spec.capabilities)
        cuda, cudnn = spec.cuda_release, versions.series(spec.cudnn_release)
        extra = compatibility.cuda_extra(spec.tensorflow, cuda, cudnn, spec.capabilities)
        libraries = cuda, cudnn, extra
        origin = plan.prebuilt.identity if plan.prebuilt else plan.official_wheel
        return str([origin, plan.assembler, spec.python, libraries, added, recipe_digest()])


STRATEGY = Retarget
