from lakecull._api import *  # noqa: F403
from lakecull._api import __all__ as __all__
