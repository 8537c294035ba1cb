"""The cloud's secrets and certificates, and its broker."""

from heartward_cloud.trust.keeper import EXPIRY_WARNING_US, IssuedDevice, IssuedGateway, Trust
from heartward_shared.broker import OWNER_USER as SERVICE_USER

__all__ = ["EXPIRY_WARNING_US", "SERVICE_USER", "IssuedDevice", "IssuedGateway", "Trust"]
