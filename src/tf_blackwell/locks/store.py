"""Gives a build its pins, and locks what is not locked yet."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tf_blackwell.core.console import say
from tf_blackwell.core.errors import InputError
from tf_blackwell.host.network import host_network
from tf_blackwell.host.storage import cache_dir
from tf_blackwell.locks import file, needs
from tf_blackwell.locks.needs import RequirementSet
from tf_blackwell.locks.plan import Pins, Plan
from tf_blackwell.locks.resolver import resolve, versions
from tf_blackwell.locks.soundness import fault_in, shipped_set
from tf_blackwell.matrix.flavors import OTHER_TENSORFLOWS
from tf_blackwell.matrix.spec import ImageSpec


def lock_path(matrix: Path) -> Path:
    return matrix.with_name(f"{matrix.stem if matrix.suffix != '.lock' else matrix.name}.lock")


class Locks:
    """The pins for a matrix. What its rows need goes in its lock file.

    What only a command line asks for goes in the cache, so that the file does not drift.
    """

    def __init__(self, matrix: Path, specs: Sequence[ImageSpec]) -> None:
        self.path = lock_path(matrix)
        self._specs = specs
        self._read: dict[bytes, file.LockFile] = {}

    def plan(self, spec: ImageSpec, look_up: Callable[[str], str | None] | None = None) -> Plan:
        """Pin all that a row needs. With `look_up`, an image that the lock lacks gets a digest."""
        plan = Plan(
            spec,
            {image: self.digest(image, look_up) for image in (spec.base, spec.builder)},
            tuple(self.pins(needs.cuda_libraries(spec))),
            tuple(self.pins(needs.selftest(spec))),
            *self._python_packages(spec, None),
        )
        if not spec.traits.assembles:
            return plan
        return replace(
            plan,
            official_wheel=self.official_wheel(spec),
            assembler=tuple(self.pins(needs.assembler(spec))),
            tool=tuple(self.pins(needs.this_tool(spec))),
        )

    def plan_of_wheel(self, spec: ImageSpec) -> Plan:
        """Pin only what retargeting downloads. This asks no index."""
        release = needs.tensorflow_release(spec)
        is_locked = release and self._is_locked(release)
        official = self.official_wheel(spec) if is_locked else f"tensorflow=={spec.tensorflow}"
        assembler = tuple(self.pins_if_locked(needs.assembler(spec)))
        return Plan(spec, {}, (), (), None, (), official, assembler)

    def pins_if_locked(self, wanted: RequirementSet) -> list[str]:
        """Return a set's pins, or else its requirements, for packages that need no others."""
        return self.pins(wanted) if self._is_locked(wanted) else list(wanted.requires)

    def with_wheel(self, plan: Plan, wheel: Path) -> Plan:
        """Return the plan with what the row's own wheel depends on."""
        dependencies, added = self._python_packages(plan.spec, wheel)
        return replace(plan, dependencies=dependencies, added=added)

    def pins(self, wanted: RequirementSet, row: str | None = None) -> list[str]:
        """Return a set's pins, locking it if new. `row` names the row whose wheel asks for it."""
        if found := self._lock().find(wanted):
            if fault := fault_in(found):
                raise InputError(
                    f"{self.path} is damaged: {wanted}: {fault}. Run `tf-blackwell lock`"
                )
            return found.packages
        shared = self.pins(wanted.extends) if wanted.extends else []
        in_matrix = wanted in self._sets_of_matrix or any(s.name == row for s in self._specs)
        with file.editing(self._home(in_matrix)) as lock:
            lock.package_sets = [
                s for s in lock.package_sets if s.requirement_set != wanted or not fault_in(s)
            ]
            if not (found := lock.find(wanted)):
                # The shipped pins are the ones that were tested.
                found = shipped_set(wanted) or resolve(wanted, host_network(), shared)
                found.row = row
                lock.package_sets = [s for s in lock.package_sets if not row or s.row != row]
                lock.package_sets.append(found)
                if in_matrix:
                    say(f"Added {wanted} to {self.path}. Commit it.")
        return found.packages

    def official_wheel(self, spec: ImageSpec) -> str:
        return next(line for line in self._release_pins(spec) if line.startswith("tensorflow=="))

    def dependencies(
        self, spec: ImageSpec, own_wheel: Path | None = None, added: Sequence[str] = ()
    ) -> list[str] | None:
        """Return the pinned requirements of TensorFlow and the added packages.

        They are the release's, unless the row's own wheel asks for others. They are None if only
        that wheel can say.
        """
        pins = self._release_pins(spec, added)
        if own_wheel:
            from tf_blackwell.wheels import requirements  # Slow to import, and seldom needed.

            wanted = requirements.declared(own_wheel, spec.python)
            if not pins or not requirements.satisfied(wanted, versions(pins)):
                pins = self.pins(needs.with_limits([*wanted, *spec.pip], spec.python), spec.name)
        elif own := [s for s in self._lock().package_sets if s.row == spec.name]:
            pins = self.pins(own[0].requirement_set)
        if rivals := versions(pins).keys() & OTHER_TENSORFLOWS:
            raise InputError(f"one of the row's 'pip' packages needs {min(rivals)}. Remove it")
        return [line for line in pins if not line.startswith("tensorflow==")] if pins else None

    def digest(self, image: str, look_up: Callable[[str], str | None] | None = None) -> str | None:
        """Return an image's locked digest. With `look_up`, add an image that the lock lacks."""
        known = self._lock().images
        if image in known or "@" in image or not look_up:
            return known.get(image)
        with file.editing(self._home(image in needs.images_of_matrix(self._specs))) as lock:
            if image not in lock.images:
                lock.images[image] = look_up(image)
            return lock.images[image]

    def _is_locked(self, wanted: RequirementSet) -> bool:
        """Return whether a lock has the set, or the matrix's is to have it."""
        return (
            bool(self._lock().find(wanted) or shipped_set(wanted)) or wanted in self._sets_of_matrix
        )

    def _python_packages(self, spec: ImageSpec, own_wheel: Path | None) -> tuple[Pins | None, Pins]:
        """Return TensorFlow's dependencies, at the row's versions, and the rest of its packages."""
        if spec.traits.in_base:
            return (), tuple(self.dependencies(spec, added=spec.pip) or ())
        if (shared := self.dependencies(spec, own_wheel)) is None:
            return None, ()
        names, everything = versions(shared), self.dependencies(spec, own_wheel, spec.pip) or []
        added = tuple(pin for pin in everything if pin.partition("==")[0] not in names)
        return tuple(pin for pin in everything if pin not in added), added

    def _release_pins(self, spec: ImageSpec, added: Sequence[str] = ()) -> list[str]:
        wanted = needs.tensorflow_release(spec, added)
        return self.pins(wanted) if wanted else []

    def _lock(self) -> file.LockFile:
        """Return the lock file, which is parsed again only when it has changed."""
        content = self.path.read_bytes() if self.path.exists() else b"absent"
        if content not in self._read:
            self._read = {content: file.read(self.path)}
        return self._read[content]

    @cached_property
    def _sets_of_matrix(self) -> set[RequirementSet]:
        return set(needs.of_matrix(self._specs))

    def _home(self, in_matrix: bool) -> Path:
        if in_matrix:
            return self.path
        cached = cache_dir("pins") / "command-line.lock"
        try:
            file.read(cached)
        except InputError:
            say(f"The cache's {cached} cannot be read, and will be made again.")
            cached.replace(cached.with_suffix(".unreadable"))
        return cached
