//! One viewer's window. It handles the user's input, paces the updates, and draws the canvas's texture.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use glium::backend::glutin::SimpleWindowBuilder;
use glium::glutin::surface::WindowSurface;
use glium::index::{NoIndices, PrimitiveType};
use glium::uniforms::{MinifySamplerFilter, SamplerWrapFunction};
use glium::vertex::EmptyVertexAttributes;
use glium::winit::dpi::LogicalSize;
use glium::winit::event::{ElementState, KeyEvent, MouseButton, MouseScrollDelta, WindowEvent};
use glium::winit::event_loop::ActiveEventLoop;
use glium::winit::keyboard::{Key, NamedKey};
use glium::winit::window::{self, WindowId};
use glium::{Display, Program, Surface, uniform};

use super::camera::Camera;
use super::canvas::Canvas;
use super::event::{Button, Event};
use super::mailbox::Mailbox;
use crate::backend_trait::Backend;
use crate::error::{Cause, Error, Result};

// The bounds on the time from one update of the picture to the next.
const MIN_FRAME_TIME: Duration = Duration::from_micros(16_667);
const MAX_FRAME_TIME: Duration = Duration::from_millis(100);

/// How many pixels the cursor may move during a click.
const MAX_CLICK_DISTANCE: f64 = 4.0;

/// How often to check whether the GPU has filled a snapshot.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Covers the window with one triangle. `place` is the position in the picture, in its pixels.
const VERTEX_SHADER: &str = "#version 330
    out vec2 place;
    uniform vec2 corner, span;
    void main() {
        vec2 along = 2.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1);
        place = corner + along * span;
        gl_Position = vec4(2.0 * along.x - 1.0, 1.0 - 2.0 * along.y, 0.0, 1.0);
    }";

/// Filters the picture when it is reduced, takes the nearest texel when it is magnified, and blends over dark grey.
const FRAGMENT_SHADER: &str = "#version 330
    in vec2 place;
    out vec4 pixel;
    uniform sampler2D picture;
    uniform float level;
    void main() {
        vec2 size = vec2(textureSize(picture, 0));
        bool inside = all(greaterThanEqual(place, vec2(0.0))) && all(lessThan(place, size));
        vec4 color = !inside ? vec4(0.0)
            : level > 0.0 ? textureLod(picture, place / size, level)
            : texelFetch(picture, ivec2(place), 0);
        pixel = vec4(mix(vec3(0.125), color.rgb, color.a), 1.0);
    }";

/// A mouse button that is down, and has not yet moved too far to be a click.
struct Press {
    button: Button,
    /// The cursor's position in the window when the button went down.
    cursor: [f64; 2],
    /// The array's element at that position.
    element: [usize; 2],
}

pub(super) struct Window {
    pub canvas: Canvas,
    program: Program,
    display: Display<WindowSurface>,
    // Dropped after everything that draws to it.
    window: window::Window,
    /// The title that the app chose.
    name: String,
    /// The whole title as it was last set.
    title: String,
    /// The end of the title, which reports the outcome of the last key press.
    notice: String,
    /// The user's pan and zoom, with the size of the picture that they apply to. It is `None` while the picture is
    /// fitted to the window.
    camera: Option<(Camera, [u32; 2])>,
    cursor: Option<[f64; 2]>,
    is_dragging: bool,
    pressed: Option<Press>,
    is_ctrl_down: bool,
    /// The window's size at the last frame.
    drawn_size: [u32; 2],
    /// The earliest time for the next update of the picture.
    due: Instant,
    /// Whether there may be a new snapshot or a new style to draw.
    pub needs_update: bool,
}

fn failed(cause: impl Cause) -> Error {
    let source = cause.into_source();
    Error::ViewerFailed {
        problem: format!("the viewer's window failed ({source})"),
        remedy: "`cugl::Report` describes this host's OpenGL",
        source: Some(source),
    }
}

/// The key's text, or else its name in a browser's `KeyboardEvent.key`.
fn key_name(key: &Key) -> Option<String> {
    Some(match key {
        Key::Character(text) => text.to_string(),
        Key::Named(NamedKey::Space) => " ".into(),
        // winit swaps these two names. A browser calls the logo key `Meta`.
        Key::Named(NamedKey::Super) => "Meta".into(),
        Key::Named(NamedKey::Meta) => "Super".into(),
        Key::Named(name) => format!("{name:?}"),
        Key::Dead(_) => "Dead".into(),
        Key::Unidentified(_) => return None,
    })
}

impl Window {
    pub fn new(events: &ActiveEventLoop, name: String, mailbox: Arc<Mailbox>) -> Result<Self> {
        let attributes =
            window::Window::default_attributes().with_title(&name).with_inner_size(LogicalSize::new(960, 540));
        // glium panics where the display has no OpenGL.
        let build =
            std::panic::AssertUnwindSafe(|| SimpleWindowBuilder::new().set_window_builder(attributes).build(events));
        let (window, display) = std::panic::catch_unwind(build).map_err(|_| failed("it has no OpenGL context"))?;
        Ok(Self {
            canvas: Canvas::new(&display, mailbox)?,
            program: Program::from_source(&display, VERTEX_SHADER, FRAGMENT_SHADER, None).map_err(failed)?,
            display,
            window,
            name,
            title: String::new(),
            notice: String::new(),
            camera: None,
            cursor: None,
            is_dragging: false,
            pressed: None,
            is_ctrl_down: false,
            drawn_size: [0; 2],
            due: Instant::now(),
            needs_update: false,
        })
    }

    pub fn id(&self) -> WindowId {
        self.window.id()
    }

    /// The camera in use and the picture's size, or `None` while the window or the picture is empty.
    fn camera(&self) -> Option<(Camera, [u32; 2])> {
        let window: [u32; 2] = self.window.inner_size().into();
        let size: [u32; 2] = self.canvas.texture()?.dimensions().into();
        if window.contains(&0) {
            return None;
        }
        let camera = match self.camera {
            Some((camera, for_size)) if for_size == size => camera.in_window(window),
            _ => Camera::fit(size, window),
        };
        Some((camera, size))
    }

    fn move_camera(&mut self, change: impl FnOnce(Camera) -> Camera) {
        self.camera = self.camera().map(|(camera, size)| (change(camera), size));
        self.window.request_redraw();
    }

    pub fn handle(&mut self, event: WindowEvent) -> Result<()> {
        match event {
            WindowEvent::RedrawRequested => return self.draw(),
            WindowEvent::Resized(size) if size.width > 0 && size.height > 0 => {
                self.display.resize(size.into());
                self.window.request_redraw();
            }
            WindowEvent::CursorMoved { position, .. } => {
                let previous = self.cursor.replace(position.into());
                let [x, y] = [position.x, position.y];
                self.pressed.take_if(|press| (x - press.cursor[0]).hypot(y - press.cursor[1]) > MAX_CLICK_DISTANCE);
                if let Some(previous) = previous
                    && self.is_dragging
                {
                    self.move_camera(|camera| camera.dragged([x - previous[0], y - previous[1]]));
                }
            }
            WindowEvent::CursorLeft { .. } if !self.is_dragging => self.cursor = None,
            WindowEvent::MouseInput { state, button, .. } => self.click(button, state.is_pressed()),
            WindowEvent::ModifiersChanged(modifiers) => self.is_ctrl_down = modifiers.state().control_key(),
            WindowEvent::MouseWheel { delta, .. } => {
                let notches = match delta {
                    MouseScrollDelta::LineDelta(_, lines) => f64::from(lines),
                    MouseScrollDelta::PixelDelta(pixels) => pixels.y / 50.0,
                };
                let needs_ctrl = self.canvas.mailbox.zoom_needs_ctrl.load(Relaxed);
                if let Some(cursor) = self.cursor
                    && (self.is_ctrl_down || !needs_ctrl)
                {
                    self.move_camera(|camera| camera.zoomed((notches / 4.0).exp2(), cursor));
                }
                // If the app has taken over the wheel, a turn with Ctrl only zooms.
                if notches != 0.0 && !(needs_ctrl && self.is_ctrl_down) {
                    self.canvas.mailbox.push_event(Event::Wheel(notches));
                }
            }
            WindowEvent::KeyboardInput {
                event: KeyEvent { logical_key, state: ElementState::Pressed, repeat, .. },
                is_synthetic: false,
                ..
            } => {
                if let Some(name) = key_name(&logical_key) {
                    self.canvas.mailbox.push_event(Event::Key(name));
                }
                if !repeat {
                    self.press_key(&logical_key);
                }
            }
            _ => return Ok(()),
        }
        self.update_title()
    }

    fn click(&mut self, button: MouseButton, is_down: bool) {
        let button = match button {
            MouseButton::Left => Button::Left,
            MouseButton::Middle => Button::Middle,
            MouseButton::Right => Button::Right,
            _ => return,
        };
        if button == Button::Left {
            self.is_dragging = is_down;
        }
        if is_down {
            self.pressed =
                self.cursor.zip(self.under_cursor()).map(|(cursor, element)| Press { button, cursor, element });
        } else if let Some(press) = self.pressed.take_if(|press| press.button == button) {
            self.canvas.mailbox.push_event(Event::Click { at: press.element, button });
        }
    }

    /// Carries out the viewer's shortcut for this key, if it has one.
    fn press_key(&mut self, key: &Key) {
        self.notice.clear();
        match key.to_text().map(str::to_lowercase).as_deref() {
            _ if *key == Key::Named(NamedKey::Space) => self.canvas.is_frozen ^= true,
            Some("f") => self.camera = None,
            Some("c") => self.canvas.next_color_map(),
            Some("a") => self.canvas.toggle_auto_range(),
            Some("s") => {
                let path = (1..)
                    .map(|number| PathBuf::from(format!("cugl-{number}.png")))
                    .find(|path| !path.exists())
                    .unwrap_or_default();
                self.notice = match self.canvas.save(&path) {
                    Ok(()) => format!(" | saved {}", path.display()),
                    Err(error) => format!(" | {error}"),
                };
            }
            _ => return,
        }
        self.refresh();
    }

    /// Requests a redraw, and an update of the picture as soon as one is due.
    pub fn refresh(&mut self) {
        self.needs_update = true;
        self.window.request_redraw();
    }

    /// When to call [`advance`](Self::advance) next, or `None` if there is nothing to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.needs_update.then_some(self.due)
    }

    /// Updates the picture from the mailbox, if an update is due.
    pub fn advance(&mut self) -> Result<()> {
        let start = Instant::now();
        if !self.needs_update || start < self.due {
            return Ok(());
        }
        // Set first, so that an error leaves a poll scheduled. Another array may be waiting behind the one that failed.
        self.due = start + POLL_INTERVAL;
        if !self.canvas.update(false)? {
            self.needs_update = self.canvas.is_waiting();
            return Ok(());
        }
        self.display.finish();
        // On a GPU, drawing competes with the caller's kernels, so it aims for 1/25 of the time. On the CPU it has a
        // thread of its own.
        let factor = if self.canvas.device.cuda().is_some() { 25 } else { 1 };
        self.due = start + (start.elapsed() * factor).clamp(MIN_FRAME_TIME, MAX_FRAME_TIME);
        self.window.request_redraw();
        self.update_title()
    }

    /// The array's element under the centre of the cursor's pixel.
    fn under_cursor(&self) -> Option<[usize; 2]> {
        let (camera, _) = self.camera()?;
        let centre = self.cursor?.map(|at| at.floor() + 0.5);
        self.canvas.locate(camera.to_picture(centre))
    }

    /// Brings the title up to date, and publishes the element under the cursor to the caller's thread.
    fn update_title(&mut self) -> Result<()> {
        let at = self.under_cursor();
        self.canvas.mailbox.set_cursor(at);
        let frozen = if self.canvas.is_frozen { " | paused" } else { "" };
        let title = format!("{} | {}{frozen}{}", self.name, self.canvas.describe(at)?, self.notice);
        if title != self.title {
            self.window.set_title(&title);
            self.title = title;
        }
        Ok(())
    }

    fn draw(&mut self) -> Result<()> {
        let size: [u32; 2] = self.window.inner_size().into();
        if size.contains(&0) {
            return Ok(());
        }
        // Mesa may notice a new size only when it swaps, so the first frame at that size can go to the old buffer.
        if std::mem::replace(&mut self.drawn_size, size) != size {
            self.window.request_redraw();
        }
        let mut frame = self.display.draw();
        // The draw covers every pixel, but without a clear Mesa can keep the old buffer for the second frame too.
        frame.clear_color_srgb(0.125, 0.125, 0.125, 1.0);
        let drawn = self.camera().zip(self.canvas.texture()).map(|((camera, _), texture)| {
            let picture = texture.sampled().minify_filter(MinifySamplerFilter::LinearMipmapLinear);
            let uniforms = uniform! {
                picture: picture.wrap_function(SamplerWrapFunction::Clamp),
                corner: camera.to_picture([0.0; 2]).map(|at| at as f32),
                span: size.map(|side| (f64::from(side) / camera.scale) as f32),
                level: -camera.scale.log2() as f32,
            };
            let triangle = NoIndices(PrimitiveType::TrianglesList);
            frame.draw(EmptyVertexAttributes { len: 3 }, triangle, &self.program, &uniforms, &Default::default())
        });
        // On Wayland this holds back the next redraw until the window can be seen, so that swapping never blocks.
        self.window.pre_present_notify();
        // glium requires a frame to be finished even if the draw failed.
        frame.finish().map_err(failed)?;
        drawn.transpose().map_err(failed)?;
        Ok(())
    }
}
