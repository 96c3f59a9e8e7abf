//! One viewer's window: its input, and its drawing.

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
use super::event::{Button, Event};
use super::mailbox::Mailbox;
use super::picture::Picture;
use crate::backend_trait::Backend;
use crate::error::{Cause, Error, Result};

const SHORTEST_FRAME: Duration = Duration::from_micros(16_667);
const LONGEST_FRAME: Duration = Duration::from_millis(100);

/// How many pixels the cursor may move during a click.
const CLICK_REACH: f64 = 4.0;

/// How often to look whether the GPU has filled a snapshot.
const POLL: Duration = Duration::from_millis(2);

const VERTEX: &str = "#version 330
    out vec2 place;
    uniform vec2 corner, span;
    void main() {
        vec2 along = 2.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1);
        place = corner + along * span;
        gl_Position = vec4(2.0 * along.x - 1.0, 1.0 - 2.0 * along.y, 0.0, 1.0);
    }";

const FRAGMENT: &str = "#version 330
    in vec2 place;
    out vec4 pixel;
    uniform sampler2D picture;
    uniform float level;
    void main() {
        vec2 size = vec2(textureSize(picture, 0));
        bool inside = all(greaterThanEqual(place, vec2(0.0))) && all(lessThan(place, size));
        vec4 color = !inside ? vec4(0.0) : level > 0.0 ? textureLod(picture, place / size, level) : texelFetch(picture, ivec2(place), 0);
        pixel = vec4(mix(vec3(0.125), color.rgb, color.a), 1.0);
    }";

pub(super) struct Window {
    pub picture: Picture,
    program: Program,
    display: Display<WindowSurface>,
    // Dropped after everything that draws to it.
    window: window::Window,
    name: String,
    title: String,
    /// What a key did last.
    notice: String,
    /// `None` while the picture is fitted to the window. It goes with a picture of this size.
    camera: Option<(Camera, [u32; 2])>,
    cursor: Option<[f64; 2]>,
    is_dragging: bool,
    /// The button that went down last, where, and on which element, until it moves too far for a click.
    pressed: Option<(Button, [f64; 2], [usize; 2])>,
    has_control: bool,
    /// The window's size at the last frame.
    drawn_size: [u32; 2],
    /// When the next snapshot may be taken, and whether there may be one.
    due: Instant,
    pub has_mail: bool,
}

fn failed(cause: impl Cause) -> Error {
    let source = cause.into_source();
    Error::ViewerFailed {
        problem: format!("the viewer's window failed ({source})"),
        remedy: "`cugl::Report` describes this host's OpenGL",
        source: Some(source),
    }
}

/// The key's text, or else what a browser calls it.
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
            picture: Picture::new(&display, mailbox)?,
            program: Program::from_source(&display, VERTEX, FRAGMENT, None).map_err(failed)?,
            display,
            window,
            name,
            title: String::new(),
            notice: String::new(),
            camera: None,
            cursor: None,
            is_dragging: false,
            pressed: None,
            has_control: false,
            drawn_size: [0; 2],
            due: Instant::now(),
            has_mail: false,
        })
    }

    pub fn id(&self) -> WindowId {
        self.window.id()
    }

    /// `None` while the window or the picture is empty.
    fn camera(&self) -> Option<(Camera, [u32; 2])> {
        let (window, size): ([u32; 2], [u32; 2]) =
            (self.window.inner_size().into(), self.picture.texture()?.dimensions().into());
        let kept = self.camera.filter(|&(_, was)| was == size).map(|(camera, _)| camera.in_window(window));
        (!window.contains(&0)).then(|| (kept.unwrap_or_else(|| Camera::fit(size, window)), size))
    }

    fn steer(&mut self, change: impl FnOnce(Camera) -> Camera) {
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
                let (was, now) = (self.cursor.replace(position.into()), [position.x, position.y]);
                self.pressed.take_if(|(_, [x, y], _)| (now[0] - *x).hypot(now[1] - *y) > CLICK_REACH);
                if let Some(was) = was.filter(|_| self.is_dragging) {
                    self.steer(|camera| camera.dragged([now[0] - was[0], now[1] - was[1]]));
                }
            }
            WindowEvent::CursorLeft { .. } if !self.is_dragging => self.cursor = None,
            WindowEvent::MouseInput { state, button, .. } => self.click(button, state.is_pressed()),
            WindowEvent::ModifiersChanged(modifiers) => self.has_control = modifiers.state().control_key(),
            WindowEvent::MouseWheel { delta, .. } => {
                let notches = match delta {
                    MouseScrollDelta::LineDelta(_, lines) => f64::from(lines),
                    MouseScrollDelta::PixelDelta(pixels) => pixels.y / 50.0,
                };
                let is_left = self.picture.mailbox.leaves_wheel.load(Relaxed);
                if let Some(cursor) = self.cursor.filter(|_| self.has_control || !is_left) {
                    self.steer(|camera| camera.zoomed((notches / 4.0).exp2(), cursor));
                }
                if notches != 0.0 && !(is_left && self.has_control) {
                    self.picture.mailbox.tell(Event::Wheel(notches));
                }
            }
            WindowEvent::KeyboardInput {
                event: KeyEvent { logical_key, state: ElementState::Pressed, repeat, .. },
                is_synthetic: false,
                ..
            } => {
                if let Some(name) = key_name(&logical_key) {
                    self.picture.mailbox.tell(Event::Key(name));
                }
                if !repeat {
                    self.press(&logical_key);
                }
            }
            _ => return Ok(()),
        }
        self.show_title()
    }

    fn click(&mut self, button: MouseButton, is_down: bool) {
        let button = match button {
            MouseButton::Left => Button::Left,
            MouseButton::Middle => Button::Middle,
            MouseButton::Right => Button::Right,
            _ => return,
        };
        self.is_dragging = if button == Button::Left { is_down } else { self.is_dragging };
        if is_down {
            self.pressed = self.cursor.zip(self.under_cursor()).map(|(cursor, at)| (button, cursor, at));
        } else if let Some((button, _, at)) = self.pressed.take_if(|(pressed, ..)| *pressed == button) {
            self.picture.mailbox.tell(Event::Click { at, button });
        }
    }

    fn press(&mut self, key: &Key) {
        self.notice.clear();
        match key.to_text().map(str::to_lowercase).as_deref() {
            _ if *key == Key::Named(NamedKey::Space) => self.picture.is_frozen ^= true,
            Some("f") => self.camera = None,
            Some("c") => self.picture.next_color_map(),
            Some("a") => self.picture.toggle_auto_range(),
            Some("s") => {
                let path = (1..)
                    .map(|number| PathBuf::from(format!("cugl-{number}.png")))
                    .find(|path| !path.exists())
                    .unwrap_or_default();
                let saved = self.picture.save(&path).map(|()| format!("saved {}", path.display()));
                self.notice = format!(" | {}", saved.unwrap_or_else(|error| error.to_string()));
            }
            _ => return,
        }
        self.refresh();
    }

    /// Looks at the mailbox and draws again, as soon as that is due.
    pub fn refresh(&mut self) {
        self.has_mail = true;
        self.window.request_redraw();
    }

    /// When to [`advance`](Self::advance) next.
    pub fn deadline(&self) -> Option<Instant> {
        self.has_mail.then_some(self.due)
    }

    /// Takes a new array if one is due.
    pub fn advance(&mut self) -> Result<()> {
        let start = Instant::now();
        if self.has_mail && start >= self.due {
            // This stands after an error too, since another array may be waiting behind the one that failed.
            self.due = start + POLL;
            if self.picture.update(false)? {
                self.display.finish();
                // Drawing takes the GPU from the caller, so it gets a small share. On the CPU it has a thread of its own.
                let share = if self.picture.device.cuda().is_some() { 25 } else { 1 };
                self.due = start + (start.elapsed() * share).clamp(SHORTEST_FRAME, LONGEST_FRAME);
                self.window.request_redraw();
                self.show_title()?;
            } else {
                self.has_mail = self.picture.is_waiting();
            }
        }
        Ok(())
    }

    fn under_cursor(&self) -> Option<[usize; 2]> {
        self.picture.locate(self.camera()?.0.to_picture(self.cursor?.map(|at| at.floor() + 0.5)))
    }

    /// It also tells the caller's thread where the cursor is.
    fn show_title(&mut self) -> Result<()> {
        let at = self.under_cursor();
        self.picture.mailbox.set_cursor(at);
        let frozen = if self.picture.is_frozen { " | paused" } else { "" };
        let title = format!("{} | {}{frozen}{}", self.name, self.picture.describe(at)?, self.notice);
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
        // Mesa may notice a new size only when it swaps, so the first frame at one can go to the old buffer.
        if std::mem::replace(&mut self.drawn_size, size) != size {
            self.window.request_redraw();
        }
        let mut frame = self.display.draw();
        // The picture covers this, but without it Mesa can keep the old buffer for the second frame too.
        frame.clear_color_srgb(0.125, 0.125, 0.125, 1.0);
        let drawn = self.camera().zip(self.picture.texture()).map(|((camera, _), texture)| {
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
        frame.finish().map_err(failed).and(drawn.transpose().map(drop).map_err(failed))
    }
}
