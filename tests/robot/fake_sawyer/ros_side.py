"""Debian's rospy, set up as the Sawyer's is. It listens on loopback only."""

import os
import socket
import sys

sys.path.append("/usr/lib/python3/dist-packages")
os.environ["ROS_IP"] = "127.0.0.1"

import genpy.dynamic
import rosgraph.network
import rosmaster.master
import rospy
from geometry_msgs.msg import PoseStamped, Twist, Wrench

__all__ = ["join", "rospy", "start_master", "types"]

HOST_NAME = "021700cp00001.local"
RULE = "=" * 80
STATUS = """string tag
string DOWN=down
string READY=ready
string BUSY=busy
string UNREADY=unready
string ERROR=error
string id
string detail"""
DEFINITIONS = {
    "JointCommand": """Header header
int32 mode
string[] names
float64[] position
float64[] velocity
float64[] acceleration
float64[] effort
int32 POSITION_MODE=1
int32 VELOCITY_MODE=2
int32 TORQUE_MODE=3
int32 TRAJECTORY_MODE=4""",
    "RobotAssemblyState": """bool homed
bool ready
bool enabled
bool stopped
bool error
bool lowVoltage
uint8 estop_button
uint8 ESTOP_BUTTON_UNPRESSED=0
uint8 ESTOP_BUTTON_PRESSED=1
uint8 ESTOP_BUTTON_UNKNOWN=2
uint8 ESTOP_BUTTON_RELEASED=3
uint8 estop_source
uint8 ESTOP_SOURCE_NONE=0
uint8 ESTOP_SOURCE_USER=1
uint8 ESTOP_SOURCE_UNKNOWN=2
uint8 ESTOP_SOURCE_FAULT=3
uint8 ESTOP_SOURCE_ENGINE=4""",
    "EndpointState": """Header header
geometry_msgs/Pose pose
geometry_msgs/Twist twist
geometry_msgs/Wrench wrench
bool valid""",
    "CollisionDetectionState": "std_msgs/Header header\nbool collision_state",
    "IOComponentCommand": "time time\nstring op\nstring args",
    "IODeviceStatus": f"""time time
IOComponentStatus device
IODataStatus[] ports
IODataStatus[] signals
time[] commands
string[] responses
{RULE}
MSG: intera_core_msgs/IOComponentStatus
string name
IOStatus status
{RULE}
MSG: intera_core_msgs/IOStatus
{STATUS}
{RULE}
MSG: intera_core_msgs/IODataStatus
string name
string format
string data
IOStatus status""",
}


def _generate():
    parts = PoseStamped._full_text.split(RULE + "\n")[1:] + Twist._full_text.split(RULE + "\n")[1:]
    parts += [f"MSG: {kind._type}\n{kind._full_text.split(RULE)[0]}" for kind in (Twist, Wrench)]
    standard = "".join(f"\n{RULE}\n{part}" for part in parts)
    found = {}
    for name, text in DEFINITIONS.items():
        classes = genpy.dynamic.generate_dynamic(f"intera_core_msgs/{name}", text + standard)
        found |= {path.split("/")[1]: kind for path, kind in classes.items()}
    return found


types = _generate()


def start_master():
    master = rosmaster.master.Master(0)
    master.start()
    return master.uri


def join(name, master_uri):
    """Advertises a name that resolves only inside the robot, as the Sawyer does."""
    resolve = socket.getaddrinfo
    socket.getaddrinfo = lambda host, *rest: resolve(
        "127.0.0.1" if host == HOST_NAME else host, *rest
    )
    rosgraph.network.get_address_override = lambda: HOST_NAME
    rosgraph.network.get_bind_address = lambda address=None: "127.0.0.1"
    os.environ["ROS_MASTER_URI"] = master_uri
    rospy.init_node(name, argv=[], disable_signals=True, disable_rosout=True)
