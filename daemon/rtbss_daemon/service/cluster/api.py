"""The connection to Kubernetes."""

import httpx2
from lightkube import ApiError, AsyncClient, ConfigError, KubeConfig
from lightkube.models.meta_v1 import ObjectMeta

from rtbss import InputError
from rtbss_daemon.config.service import ClusterConfig

LABELS = {"app.kubernetes.io/managed-by": "rtbss"}
FAILURES = (httpx2.HTTPError, OSError)  # of a request, with refusals and timeouts among them
NOT_FOUND, CONFLICT, UNMET = 404, 409, 422
TIMEOUT = 5.0  # s


def connect(config: ClusterConfig) -> AsyncClient:
    try:
        if config.kubeconfig:
            where = KubeConfig.from_file(config.kubeconfig)
        else:
            where = KubeConfig.from_service_account()
        return AsyncClient(where, timeout=httpx2.Timeout(TIMEOUT), trust_env=False)
    except ConfigError as error:
        raise InputError(
            f"cannot reach Kubernetes: {error}; run in a pod, or set cluster.kubeconfig"
        ) from None


def metadata(name: str, annotations: dict[str, str], version: str | None = None) -> ObjectMeta:
    """With a `version`, a change is refused unless the object is still at it."""
    return ObjectMeta(name=name, labels=LABELS, annotations=annotations, resourceVersion=version)


def code(error: Exception) -> int | None:
    return error.status.code if isinstance(error, ApiError) else None


def cause(error: Exception) -> str:
    return str(error) or "Kubernetes did not answer in time"
