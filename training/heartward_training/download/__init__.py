"""Fetching the public databases from their publishers, into the layout that training reads."""

from heartward_training.download.catalogue import DATABASES, Database
from heartward_training.download.fetching import download, is_complete
from heartward_training.download.transfer import DownloadError

__all__ = ["DATABASES", "Database", "DownloadError", "download", "is_complete"]
