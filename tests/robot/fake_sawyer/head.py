"""A second publisher of joint states, which keeps talking when the arm's falls silent."""

import select
import sys

from ros_side import join, rospy
from sensor_msgs.msg import JointState

join("head", sys.argv[1])
publisher = rospy.Publisher("/robot/joint_states", JointState, queue_size=1)
while not select.select([sys.stdin], [], [], 0.02)[0]:
    publisher.publish(JointState(name=["head_pan"], position=[0.3], velocity=[0.0]))
