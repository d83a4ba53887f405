<!-- A six-joint arm with the published link lengths and torque limits of Universal Robots' UR5e. -->
<mujoco model="six joints">
  <default>
    <joint axis="0 1 0" range="-360 360" actuatorfrcrange="-150 150"/>
    <geom type="capsule" rgba="0.8 0.8 0.82 1" density="1200"/>
    <default class="wrist">
      <joint actuatorfrcrange="-28 28"/>
      <geom size="0.039" rgba="0.45 0.65 0.8 1"/>
    </default>
  </default>
  <worldbody>
    <body name="base">
      <geom type="cylinder" fromto="0 0 0 0 0 0.1" size="0.07"/>
      <body name="shoulder" pos="0 0 0.1625">
        <joint name="pan" axis="0 0 1"/>
        <geom fromto="0 0 -0.05 0 0 0.02" size="0.06"/>
        <body name="upper arm" pos="0 0.138 0">
          <joint name="lift"/>
          <geom fromto="0 0 0 0.425 0 0" size="0.054"/>
          <body name="forearm" pos="0.425 -0.131 0">
            <joint name="elbow" range="-180 180"/>
            <geom fromto="0 0 0 0.3922 0 0" size="0.04"/>
            <body name="wrist 1" pos="0.3922 0.1263 0" childclass="wrist">
              <joint name="wrist 1"/>
              <geom fromto="0 -0.1 0 0 0 0"/>
              <body name="wrist 2" pos="0 0 -0.0997">
                <joint name="wrist 2" axis="0 0 -1"/>
                <geom fromto="0 0 0.08 0 0 -0.02"/>
                <body name="wrist 3" pos="0 0.0996 0">
                  <joint name="wrist 3"/>
                  <geom type="cylinder" fromto="0 -0.1 0 0 0 0" rgba="0.3 0.3 0.3 1"/>
                  <site name="attachment_site" zaxis="0 1 0"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
