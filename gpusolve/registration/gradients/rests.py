"""What a finished solve leaves behind for its gradient."""

import torch

from gpusolve.registration.rigid_fit import RigidFit
from gpusolve.runtime import load, size_of, target_for


def keep_rests(fit: RigidFit, items: int) -> torch.Tensor:
    """A Rest record in each row, for the first `items` solves. Priors and subspaces must still be there."""
    device = fit.device
    rests = torch.empty((items, size_of("Rest")), dtype=torch.uint8, device=device)
    kernels = load("registration/gradients/rest.h", device, Real=torch.float32, kScaled=0)
    kernels.keep_rests(items, fit.solver.record, fit.record, items, rests)
    target_for(device).wait()  # the workspace's next user may be on another stream
    return rests
