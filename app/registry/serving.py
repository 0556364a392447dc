"""The assessors that a server or worker uses, which follow every switch."""

from collections.abc import Iterator, Mapping
from threading import Lock

from app.diagnoses import Specimen
from app.inference.assessor import Assessor, Assessors, MissingModel
from app.inference.runtime import Device
from app.registry.service import Registry


class ActiveAssessors(Mapping[Specimen, Assessor | MissingModel]):
    """Each look-up asks the database, so no picture that arrives after a rollback meets the withdrawn model."""

    def __init__(self, registry: Registry, installed: Assessors, *, device: Device) -> None:
        self._registry, self._installed, self._device = registry, installed, device
        self._promoted: dict[Specimen, Assessor] = {}
        self._locks = {specimen: Lock() for specimen in installed}
        # A promoted model that is missing or damaged stops the start, as an installed one does.
        list(self.values())

    def __getitem__(self, specimen: Specimen) -> Assessor | MissingModel:
        installed = self._installed[specimen]
        with self._locks[specimen]:
            version = self._registry.promoted(specimen)
            if version is None or (isinstance(installed, Assessor) and installed.bundle.version == version):
                self._promoted.pop(specimen, None)
                return installed
            if specimen not in self._promoted or self._promoted[specimen].bundle.version != version:
                self._promoted[specimen] = Assessor(self._registry.stored(version), device=self._device)
            return self._promoted[specimen]

    def __iter__(self) -> Iterator[Specimen]:
        return iter(self._installed)

    def __len__(self) -> int:
        return len(self._installed)
