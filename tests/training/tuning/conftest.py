from tests.support.cloud import cloud, either_cloud  # noqa: F401
