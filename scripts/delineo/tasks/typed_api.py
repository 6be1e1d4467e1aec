"""The type of `delineo.segment`: which measurements each task's name gives. Only type checkers import this."""

from os import PathLike
from typing import Any, Literal, Protocol, overload

from numpy.typing import ArrayLike

from delineo.core.result import Result
from delineo.tasks.fetal_head import HeadMeasurements
from delineo.tasks.fundus import FundusMeasurements
from delineo.tasks.oct_fluid import FluidMeasurements
from delineo.tasks.optic_disc import DiscMeasurements
from delineo.tasks.retinal_vessels import RetinalMeasurements
from delineo.tasks.vessel_task import VesselMeasurements

type Image = str | PathLike[str] | ArrayLike


class SegmentFunction(Protocol):
    @overload
    def __call__(self, task: Literal["fetal-head"], image: Image, **options: Any) -> Result[HeadMeasurements]: ...
    @overload
    def __call__(self, task: Literal["optic-disc"], image: Image, **options: Any) -> Result[DiscMeasurements]: ...
    @overload
    def __call__(self, task: Literal["oct-fluid"], image: Image, **options: Any) -> Result[FluidMeasurements]: ...
    @overload
    def __call__(
        self, task: Literal["coronary-vessels"], image: Image, **options: Any
    ) -> Result[VesselMeasurements]: ...
    @overload
    def __call__(
        self, task: Literal["retinal-vessels"], image: Image, **options: Any
    ) -> Result[RetinalMeasurements]: ...
    @overload
    def __call__(self, task: Literal["fundus"], image: Image, **options: Any) -> Result[FundusMeasurements]: ...
    @overload
    def __call__(self, task: str, image: Image, **options: Any) -> Result[Any]: ...
