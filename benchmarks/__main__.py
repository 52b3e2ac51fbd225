"""Speed and memory, each beside its peer in the same run: python -m benchmarks --data VQA_V2_FOLDER [NAME ...]"""

import argparse
import os
from importlib import import_module

AGAINST_PEERS = {
    "corruptions": "images.corruptions",
    "build": "builds.corruption_build",
    "styles": "images.styles",
    "geometry": "images.geometry",
    "translation": "text.translation",
    "personas": "text.personas",
    "mango": "models.training_steps",
}
OTHERS = {
    "release": "beside_release.build_and_predict",
    "device": "busy.sleeping_device",
    "rates": "rates.workers_and_driver",
    "agreement": "images.classifier_agreement",
    "workers": "builds.worker_scaling",
    "crowded": "builds.crowded_photo",
    "scale": "scale.tenfold",
    "planning": "scale.planning",
    "scoring": "models.scoring",
    "scoring_all_views": "models.scoring_all_views",
    "small_text": "small_text.legibility",
    "kills": "scale.random_kills",
}


def main() -> None:
    known = AGAINST_PEERS | OTHERS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a small VQA v2 folder: a few hundred photos")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; default: {', '.join(AGAINST_PEERS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - known.keys():
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    # Set before any library starts its pool, so that both sides of a ratio have one core a process.
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "MKL", "OPENBLAS", "NUMBA")})
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    for name in arguments.names or AGAINST_PEERS:
        module, function = known[name].split(".")
        getattr(import_module(f"benchmarks.{module}"), function)(arguments.data)


if __name__ == "__main__":
    main()
