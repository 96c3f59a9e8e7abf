//! Runs a scene in a window.

use std::time::{Duration, Instant};

use anyhow::Result;
use cugl::Auto;
use glium::backend::{Facade, glutin::SimpleWindowBuilder};
use glium::glutin::surface::WindowSurface;
use glium::winit::application::ApplicationHandler;
use glium::winit::event::{ElementState, KeyEvent, MouseButton, MouseScrollDelta, WindowEvent};
use glium::winit::event_loop::{ActiveEventLoop, ControlFlow, EventLoop};
use glium::winit::keyboard::{Key, NamedKey};
use glium::winit::window::{Window, WindowId};
use glium::{Display, Texture2d, uniform};

use super::pass::{Pass, smooth};
use super::rate::{self, Rate};
use super::{Input, Options, Scene, canvas};

/// The longest time step of a scene. A frame that takes longer slows the animation down instead of making it jump.
const MAX_STEP: Duration = Duration::from_millis(250);

/// How far a touchpad scrolls for one line of a wheel.
const PIXELS_PER_LINE: f32 = 40.0;

const PRESENT: &str = "
    uniform sampler2D canvas;
    vec3 shade(vec2 at) { return texture(canvas, at).rgb; }";

pub fn run<S: Scene>(events: EventLoop<()>, options: &Options) -> Result<()> {
    let mut app = App::<S> { options, viewer: None, outcome: Ok(()) };
    events.run_app(&mut app)?;
    app.outcome
}

struct App<'a, S> {
    options: &'a Options,
    viewer: Option<Viewer<S>>,
    outcome: Result<()>,
}

impl<S> App<'_, S> {
    fn fail(&mut self, events: &ActiveEventLoop, error: anyhow::Error) {
        self.viewer = None;
        self.outcome = Err(error);
        events.exit();
    }
}

impl<S: Scene> ApplicationHandler for App<'_, S> {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        match Viewer::new(events, self.options) {
            Ok(viewer) => self.viewer = Some(viewer),
            Err(error) => self.fail(events, error),
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some(viewer) = self.viewer.as_mut().filter(|_| !events.exiting()) else { return };
        match event {
            WindowEvent::CloseRequested => events.exit(),
            WindowEvent::KeyboardInput {
                event: KeyEvent { logical_key, state: ElementState::Pressed, repeat: false, .. },
                is_synthetic: false,
                ..
            } => match logical_key {
                Key::Named(NamedKey::Escape) => events.exit(),
                Key::Named(NamedKey::Space) => viewer.toggle_pause(),
                Key::Character(text) => viewer.input(Input::Key(&text)),
                _ => {}
            },
            WindowEvent::CursorMoved { position, .. } => {
                let x = position.x as f32 / viewer.size.0 as f32;
                let y = position.y as f32 / viewer.size.1 as f32;
                viewer.move_cursor([2.0 * x - 1.0, 1.0 - 2.0 * y]);
            }
            WindowEvent::MouseInput { button: MouseButton::Left, state, .. } => viewer.is_dragging = state.is_pressed(),
            WindowEvent::MouseWheel { delta, .. } => viewer.input(Input::Scroll(match delta {
                MouseScrollDelta::LineDelta(_, lines) => lines,
                MouseScrollDelta::PixelDelta(pixels) => pixels.y as f32 / PIXELS_PER_LINE,
            })),
            WindowEvent::Resized(size) => viewer.resize(size.into()),
            WindowEvent::RedrawRequested => match viewer.redraw() {
                Ok(()) if Some(viewer.frames) == self.options.frames => events.exit(),
                Ok(()) => {}
                Err(error) => self.fail(events, error),
            },
            _ => {}
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        events.set_control_flow(ControlFlow::Wait);
        match self.viewer.as_ref().filter(|viewer| !viewer.paused && !viewer.is_minimised()) {
            Some(viewer) if Instant::now() < viewer.due => events.set_control_flow(ControlFlow::WaitUntil(viewer.due)),
            Some(viewer) => viewer.window.request_redraw(),
            None => {}
        }
    }

    fn exiting(&mut self, _: &ActiveEventLoop) {
        // The GL context must be destroyed while the connection to the display is still open.
        if let Some(viewer) = self.viewer.take() {
            self.outcome = viewer.close(self.options);
        }
    }
}

/// An open window and the scene that it shows.
struct Viewer<S> {
    scene: S,
    device: Auto,
    canvas: Texture2d,
    present: Pass,
    display: Display<WindowSurface>,
    // Fields are dropped in order, so the window outlives everything that draws to it.
    window: Window,
    size: (u32, u32),
    cursor: [f32; 2],
    is_dragging: bool,
    paused: bool,
    frames: u64,
    rate: Rate,
    /// The time spent neither paused nor minimised.
    running: Duration,
    last_frame: Instant,
    /// The earliest time for the next frame, as `Scene::PERIOD` requires.
    due: Instant,
}

impl<S: Scene> Viewer<S> {
    fn new(events: &ActiveEventLoop, options: &Options) -> Result<Self> {
        let (width, height) = options.size;
        let (window, display) =
            SimpleWindowBuilder::new().with_title(S::NAME).with_inner_size(width, height).build(events);
        let gl = display.get_context();
        let device = options.device.open(&display)?;
        let viewer = Self {
            scene: options.scene(gl, &device)?,
            canvas: canvas::new(gl, options.size)?,
            present: Pass::new(gl, PRESENT)?,
            size: window.inner_size().into(),
            cursor: [0.0; 2],
            is_dragging: false,
            paused: false,
            frames: 0,
            rate: Rate::starting_at(0),
            running: Duration::ZERO,
            last_frame: Instant::now(),
            due: Instant::now(),
            device,
            display,
            window,
        };
        viewer.show_title();
        Ok(viewer)
    }

    fn is_minimised(&self) -> bool {
        self.size.0 == 0 || self.size.1 == 0
    }

    fn resize(&mut self, size: (u32, u32)) {
        if self.is_minimised() {
            self.restart_clock();
        }
        self.size = size;
        if !self.is_minimised() {
            self.display.resize(size);
            self.window.request_redraw();
        }
    }

    /// Passes input to the scene, and redraws it even during a pause.
    fn input(&mut self, input: Input) {
        self.scene.input(input);
        if self.paused {
            self.window.request_redraw();
        }
    }

    fn move_cursor(&mut self, to: [f32; 2]) {
        let from = std::mem::replace(&mut self.cursor, to);
        self.scene.input(Input::Cursor(to));
        if self.is_dragging {
            self.input(Input::Drag([to[0] - from[0], to[1] - from[1]]));
        }
    }

    fn toggle_pause(&mut self) {
        self.paused = !self.paused;
        self.scene.set_paused(self.paused);
        self.show_title();
        self.restart_clock();
    }

    fn restart_clock(&mut self) {
        self.last_frame = Instant::now();
        self.rate = Rate::starting_at(self.frames);
    }

    fn show_title(&self) {
        let pace = if self.paused { "paused".to_owned() } else { format!("{:.1} frames/s", self.rate.per_second()) };
        self.window.set_title(&format!("cugl {} | {} | {pace} | {}", S::NAME, self.device, self.scene.status()));
    }

    fn redraw(&mut self) -> Result<()> {
        if self.is_minimised() {
            return Ok(());
        }
        if !self.paused {
            self.advance()?;
        }
        if self.canvas.dimensions() != self.size {
            self.canvas = canvas::new(self.display.get_context(), self.size)?;
        }
        self.scene.draw(&mut self.canvas.as_surface())?;

        let mut frame = self.display.draw();
        let presented = self.present.draw(&mut frame, &uniform! { canvas: smooth(&self.canvas) });
        // glium panics if a frame is dropped unfinished, so it is finished even if the draw failed.
        frame.finish()?;
        presented
    }

    fn advance(&mut self) -> Result<()> {
        let now = Instant::now();
        let step = now - self.last_frame;
        self.scene.advance(step.min(MAX_STEP).as_secs_f32())?;
        self.last_frame = now;
        self.due = now.max(self.due + S::PERIOD);
        self.running += step;
        self.frames += 1;
        if self.rate.update(self.frames) {
            self.show_title();
        }
        Ok(())
    }

    fn close(self, options: &Options) -> Result<()> {
        self.display.finish();
        let last = if self.paused || self.is_minimised() { Duration::ZERO } else { self.last_frame.elapsed() };
        rate::print_summary(S::NAME, &self.device, self.frames, self.running + last, &self.scene.status());
        if let Some(path) = &options.screenshot {
            canvas::save(&self.canvas, path)?;
        }
        Ok(())
    }
}
