//! A camera that circles the middle of a scene.

use glam::{Mat4, Vec3, vec3};

use super::renderer::Camera;

/// The vertical field of view, in radians.
const FIELD_OF_VIEW: f32 = 0.8;

pub struct Orbit {
    pub middle: Vec3,
    /// The size of the scene.
    pub radius: f32,
    distance: f32,
    yaw: f32,
    pitch: f32,
}

impl Orbit {
    pub fn new((middle, radius): (Vec3, f32)) -> Self {
        Self { middle, radius, distance: 3.0 * radius, yaw: 0.0, pitch: 0.15 }
    }

    /// Turns the scene to the right and upwards, by these angles in radians.
    pub fn turn(&mut self, right: f32, up: f32) {
        self.yaw -= right;
        self.pitch = (self.pitch - up).clamp(-1.5, 1.5);
    }

    pub fn zoom(&mut self, factor: f32) {
        self.distance = (self.distance / factor).clamp(0.05 * self.radius, 20.0 * self.radius);
    }

    /// Returns the camera for the kernels, and the matrix that takes the scene to OpenGL's clip space.
    pub fn camera(&self, (width, height): (u32, u32)) -> (Camera, Mat4) {
        let forward = vec3(-self.yaw.sin() * self.pitch.cos(), self.pitch.sin(), self.yaw.cos() * self.pitch.cos());
        let right = forward.cross(Vec3::NEG_Y).normalize();
        let (up, position) = (right.cross(forward), self.middle - self.distance * forward);
        let (near, far) = (0.02 * self.distance, self.distance + 2.0 * self.radius);
        let camera = Camera {
            position: position.into(),
            right: right.into(),
            up: up.into(),
            forward: forward.into(),
            size: [width, height],
            focal: 0.5 * height as f32 / (0.5 * FIELD_OF_VIEW).tan(),
            near,
            far,
            ..Default::default()
        };
        let projection = Mat4::perspective_rh_gl(FIELD_OF_VIEW, width as f32 / height as f32, near, far);
        (camera, projection * Mat4::look_to_rh(position, forward, up))
    }
}
