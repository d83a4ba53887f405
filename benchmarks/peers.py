"""Our simulator beside robosuite's Sawyer Stack, and our renderer beside OSMesa, on one core.

Usage: uv run --with robosuite==1.5.2 python benchmarks/peers.py   It needs Debian's libosmesa6.
Each side runs in turn, three times over, and keeps its median.
"""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

os.environ.update(MUJOCO_GL="osmesa", LP_NUM_THREADS="0", OPENBLAS_NUM_THREADS="1")

import mujoco
import numpy as np
import robosuite
from scipy.spatial.transform import Rotation

from sim2arm.envs.config import EnvConfig
from sim2arm.envs.draws import Draws
from sim2arm.envs.simulation import Simulation
from sim2arm.launch.experiments.bench import rate

RESULTS = Path(__file__).parent / "results" / "peers.json"
COMMAND = [sys.executable, "-m", "sim2arm.launch", "bench", "--json", "--seconds", "2"]
SECONDS, TURNS, SIDE, STEPS = 2.0, 3, 64, 200


def robosuite_episode(cameras: bool) -> Callable[[], int]:
    """Its defaults, with the quicker kind of reset, and actions that are random."""
    env = robosuite.make(
        "Stack",
        robots="Sawyer",
        has_renderer=False,
        has_offscreen_renderer=cameras,
        use_camera_obs=cameras,
        camera_names=["agentview", "frontview"],
        camera_heights=SIDE,
        camera_widths=SIDE,
        control_freq=20,
        horizon=STEPS,
        hard_reset=False,
    )
    generator = np.random.default_rng(0)

    def stretch() -> int:
        if env.done or not env.timestep:
            env.reset()
        for _ in range(STEPS // 20):
            env.step(generator.uniform(*env.action_spec))
        return STEPS // 20

    return stretch


def osmesa_pairs() -> Callable[[], int]:
    """Our scene without shadows, reflections, multisampling, textures or fine meshes."""
    simulation = Simulation(EnvConfig(), 16)
    simulation.reset(Draws([np.random.default_rng(0)], simulation.count))
    for _ in range(50):
        simulation.step(simulation.observe(["expert_action"])["expert_action"])
    model, batch = simulation.physics.model, simulation.physics.batch
    quality, scenes = model.vis.quality, [batch.get_data(n) for n in range(simulation.count)]
    quality.offsamples, quality.shadowsize = 0, 0
    quality.numslices, quality.numstacks, quality.numquads = 8, 4, 1
    model.vis.global_.offwidth = model.vis.global_.offheight = SIDE
    model.vis.global_.fovy = simulation.config.cell.cameras[0].fov_deg
    model.vis.map.znear = 0.01 / model.stat.extent
    for data in scenes:
        mujoco.mj_forward(model, data)
    renderer, options = mujoco.Renderer(model, SIDE, SIDE), mujoco.MjvOption()
    options.sitegroup[:] = 0
    for flag in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
        renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = 0
    poses = simulation.look.camera_pose[0]
    axes = Rotation.from_quat(poses[:, 3:], scalar_first=True).as_matrix()

    def pairs() -> int:
        for data in scenes:
            renderer.update_scene(data, scene_option=options)
            for pose, turn in zip(poses, axes, strict=True):
                for camera in renderer.scene.camera:
                    camera.pos, camera.forward, camera.up = pose[:3], turn[:, 2], -turn[:, 1]
                renderer.render()
        return len(scenes)

    return pairs


PEERS = {
    "state_steps_per_s": lambda: robosuite_episode(cameras=False),
    "pixel_steps_per_s": lambda: robosuite_episode(cameras=True),
    "render_pairs_per_s": osmesa_pairs,
}

if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    turns = [
        (
            json.loads(subprocess.check_output(COMMAND)),
            {name: rate(make(), SECONDS) for name, make in PEERS.items()},
        )
        for _ in range(TURNS)
    ]
    rows = {
        "learner_samples_per_s": statistics.median(t[0]["learner_samples_per_s"] for t in turns)
    }
    for name in PEERS:
        ours, peer = (statistics.median(turn[side][name] for turn in turns) for side in (0, 1))
        rows[name] = {"ours": round(ours), "peer": round(peer, 1), "ratio": round(ours / peer, 1)}
    RESULTS.write_text(json.dumps(rows, indent=1) + "\n")
    print(RESULTS.read_text())
