"""`tf.logging`: Python's logger "tensorflow", which shows its messages from INFO on."""

import logging
from logging import DEBUG, ERROR, FATAL, INFO, WARN

__all__ = ["DEBUG", "ERROR", "FATAL", "INFO", "WARN"]

_logger = logging.getLogger("tensorflow")
if not _logger.hasHandlers():
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    _logger.addHandler(_handler)
    _logger.propagate = False
    _logger.setLevel(_logger.level or INFO)

set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel
debug, info, error, fatal = _logger.debug, _logger.info, _logger.error, _logger.critical
warn = warning = _logger.warning
