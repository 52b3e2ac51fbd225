"""FID, KID and the Inception Score, by torch-fidelity, and their like on another model's features."""

import numpy as np
import torch
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_isc import isc_features_to_metric
from torch_fidelity.metric_kid import kid_features_to_metric

_KID_SUBSET, _KID_SUBSETS, _IMAGES_PER_SPLIT = 1000, 10, 5000


def frechet_distance(clean: np.ndarray, shifted: np.ndarray) -> float | None:
    if min(len(clean), len(shifted)) < 2:
        return None
    if len(clean) + len(shifted) < clean.shape[1]:
        # Few images span few dimensions. Turning to those keeps the distance, and spares a 2048-wide eigenproblem.
        basis = np.linalg.qr(np.vstack([clean, shifted]).astype(np.float64).T)[0]
        clean, shifted = clean @ basis, shifted @ basis
    statistics = (fid_features_to_statistics(torch.from_numpy(rows).double()) for rows in (clean, shifted))
    return fid_statistics_to_metric(*statistics, verbose=False)["frechet_inception_distance"]


def kernel_distance(clean: np.ndarray, shifted: np.ndarray) -> float | None:
    if (size := min(len(clean), len(shifted), _KID_SUBSET)) < 2:
        return None
    tensors = (torch.from_numpy(rows).double() for rows in (clean, shifted))
    found = kid_features_to_metric(*tensors, kid_subset_size=size, kid_subsets=_KID_SUBSETS, verbose=False)
    return found["kernel_inception_distance_mean"]


def classifier_score(logits: np.ndarray) -> float:
    splits = max(1, len(logits) // _IMAGES_PER_SPLIT)
    return isc_features_to_metric(torch.from_numpy(logits), splits)["inception_score_mean"]
