"""Partition, place and route. The mapper sees indices, prices and nets, and no dynamics."""

from neurochip.mapper.checker import check_layout, check_mapping
from neurochip.mapper.estimates import estimate
from neurochip.mapper.mapping import walk
from neurochip.mapper.timing import core_loads

__all__ = ["check_layout", "check_mapping", "core_loads", "estimate", "walk"]
