import contextlib
import http.server
import threading
from dataclasses import replace
from unittest import mock

import nibabel as nib
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from cogan.io.layouts import find_dataset
from cogan.io.phantoms import write_phantoms
from cogan.nets.config import NetworkConfig
from cogan.study.create import Setup, create_study
from cogan.tasks import Problem, finish

# The paper's equations hold for any two generators, and these are fast.
SMALL_PAPER_RECIPE_CHANGES = {
    "generators": {
        "G1": NetworkConfig("paper-diff-cogan", "dense"),
        "G2": NetworkConfig("paper-diff-cogan", "dense", is_rotated=True),
    },
    "widths": (4, 4),
    "paper_image_sizes": (16,),
}


def create_sampled_study(data, directory):
    setup = Setup(mask_use="sample", goal=24, held_out_fraction=0.3)
    return finish(create_study(directory, finish(find_dataset(data)), setup))


def build_test_method(study, name, device="cpu", recipe="fast", **changes):
    import torch

    from cogan.methods.recipes import RECIPES
    from cogan.study.split import TrainingSplit
    from cogan.training.preparation import prepare_training
    from cogan.training.settings import Settings

    split, settings = TrainingSplit.from_study(study), Settings(name, device=device, recipe=recipe)
    with mock.patch("cogan.training.preparation.select_device", torch.device):
        return finish(
            prepare_training(split, settings, replace(RECIPES[recipe][name], **changes))
        ).method


def generate_encoder_weights(name, stage_count):
    """Return seeded random weights in the form of the ImageNet weights of encoder `name`."""
    import torch

    from cogan.nets.backbones import Backbone
    from cogan.nets.blocks import initialize_weights

    backbone = Backbone(name, 3, stage_count, is_frozen=False)
    initialize_weights(backbone, torch.Generator().manual_seed(0))
    prefix = "" if name.startswith("resnet") else "features."
    return {prefix + key: tensor.numpy() for key, tensor in backbone.state_dict().items()}


def read_weight_bytes(run):
    return (run.model_directory / "weights.safetensors").read_bytes()


def create_isotropic_study(directory, spacing=(2, 2, 1.5)):
    data = write_phantoms(directory / "data", 4, (24, 20, 18), spacing)
    setup = Setup(mask_use="sample", goal=24, held_out_fraction=0.25)
    return finish(create_study(directory / "study", finish(find_dataset(data)), setup))


def flatten_parameters(network):
    import torch

    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


def run_and_collect_problems(task):
    events = []
    result = finish(task, events.append)
    return result, [event.message for event in events if isinstance(event, Problem)]


def save_volume(path, array, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array, np.eye(4) if affine is None else affine), path)
    return path


def save_image(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)
    return path


def get_world_points(mask, affine, value=1):
    """Return the RAS coordinates of the voxels of `mask` that equal `value`, rounded to 0.01 mm."""
    points = nib.affines.apply_affine(affine, np.argwhere(np.asarray(mask) == value))
    points = (points + 0.0013).round(2)  # the offset avoids rounding ties
    return sorted(map(tuple, points.tolist()))


def build_oblique_affine(spacing=(1.9, 2.1, 5), angles=(10, 0, 8)):
    rotation = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    return nib.affines.from_matvec(rotation * spacing, [11, -23, 37])


def draw_disc(shape, center, radius):
    rows, columns = np.indices(shape)
    return ((rows - center[0]) ** 2 + (columns - center[1]) ** 2 <= radius**2).astype(np.uint8)


def write_chests(directory, count=8, mask_count=8):
    """Write synthetic radiographs of different sizes, with a heart and two lungs."""
    rng = np.random.default_rng(0)
    for index in range(count):
        shape = (64 + 4 * (index % 3), 64)
        parts = {
            "left_lung": draw_disc(shape, (24, 47), 11),
            "right_lung": draw_disc(shape, (24, 16), 11),
            "heart": draw_disc(shape, (44, 33 + index % 3), 9 + index % 2),
        }
        image = 130 + rng.normal(0, 8, shape) + 90 * parts["heart"]
        image -= 90 * (parts["left_lung"] | parts["right_lung"])
        save_image(directory / "images" / f"chest{index}.png", image.clip(0, 255).astype(np.uint8))
        for name, mask in parts.items() if index < mask_count else ():
            save_image(directory / "masks" / name / f"chest{index}.png", mask * 255)
    return directory


@contextlib.contextmanager
def serve_bytes(content, faults=(), requests=None):
    """Serve `content` on loopback. Yield the URL and the list of response body sizes.

    `faults` has an item for each of the first requests: None, an HTTP status, "disconnect" (half
    of the body is sent), "truncate" (the same, with no Content-Length) or "ignore_range".
    Each request's path and headers are appended to `requests`.
    """
    sent, remaining_faults = [], iter(faults)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if requests is not None:
                requests.append((self.path, self.headers))
            fault = next(remaining_faults, None)
            if isinstance(fault, int):
                self.send_error(fault)
                return
            body, span = content, fault != "ignore_range" and self.headers.get("Range")
            if span:
                first, last = map(int, span.removeprefix("bytes=").split("-"))
                body = content[first : last + 1]
            self.send_response(206 if span else 200)
            if fault != "truncate":
                self.send_header("Content-Length", str(len(body)))
            if fault in ("disconnect", "truncate"):
                body = body[: len(body) // 2]
            sent.append(len(body))
            self.end_headers()
            with contextlib.suppress(ConnectionError):  # the client may reject the response
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", sent
        finally:
            server.shutdown()
