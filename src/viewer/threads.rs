//! The render threads. One thread runs the event loop for all the windows, and each off-screen viewer has a thread of
//! its own.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread;

use glium::winit::application::ApplicationHandler;
use glium::winit::error::EventLoopError;
use glium::winit::event::{DeviceEvent, DeviceId, ElementState, WindowEvent};
use glium::winit::event_loop::{ActiveEventLoop, ControlFlow, DeviceEvents, EventLoop, EventLoopProxy};
use glium::winit::keyboard::{Key, NamedKey};
#[cfg(windows)]
use glium::winit::platform::windows::EventLoopBuilderExtWindows;
#[cfg(not(windows))]
use glium::winit::platform::x11::EventLoopBuilderExtX11;
use glium::winit::window::WindowId;

use super::canvas::Canvas;
use super::exit::in_drivers;
use super::mailbox::{CloseOnDrop, Mailbox};
use super::window::Window;
use crate::error::{Cause, Error, Result};
use crate::gl::Headless;
use crate::show::Style;

/// A message from a viewer to its render thread. A `Sender` carries the reply.
pub(super) enum Request {
    /// Opens a window with this title.
    Open(String, CloseOnDrop, Sender<Result<()>>),
    /// There is a new snapshot, or memory to free.
    Refresh,
    Style(Box<Style>),
    Save(PathBuf, Sender<Result<()>>),
    Close,
}

/// A viewer's channel to its render thread.
pub(super) enum Connection {
    /// The shared event loop, and the id that distinguishes this viewer's requests.
    Window(EventLoopProxy<(u64, Request)>, u64),
    OffScreen(Sender<Request>),
}

fn no_display(cause: impl Cause) -> Error {
    let source = cause.into_source();
    Error::NoDisplay { cause: source.to_string(), source }
}

/// Runs `work` on a new thread, and waits for its first reply.
fn start<T: Send + 'static>(work: impl FnOnce(Sender<Result<T>>) + Send + 'static) -> Result<T> {
    let (reply, outcome) = channel();
    let stopped = |cause: Arc<dyn std::error::Error + Send + Sync>| Error::ViewerFailed {
        problem: format!("the viewer's thread stopped ({cause})"),
        remedy: "see the log",
        source: Some(cause),
    };
    thread::Builder::new()
        .name("cugl viewer".into())
        .spawn(|| work(reply))
        .map_err(|error| stopped(Arc::new(error)))?;
    outcome.recv().map_err(|error| stopped(Arc::new(error)))?
}

/// Keeps a context current on a thread that does nothing else.
///
/// NVIDIA's GLX driver rewrites libglvnd's entry points if its context is the only current one, and no EGL context can
/// then become current on any thread. That would rule out opening a [`Headless`] after a window.
#[cfg(not(windows))]
fn keep_egl_usable() {
    // If no context can be made, there is no EGL to keep usable.
    _ = start(|reply| match Headless::new() {
        Err(error) => _ = reply.send(Err(error)),
        Ok(_current) => {
            _ = reply.send(Ok(()));
            loop {
                thread::park();
            }
        }
    });
}

/// The body of the windows' render thread. It replies with a proxy for the event loop, and then runs the loop.
fn run_event_loop(reply: Sender<Result<EventLoopProxy<(u64, Request)>>>) {
    match EventLoop::with_user_event().with_any_thread(true).build() {
        Err(EventLoopError::RecreationAttempt) => {
            _ = reply.send(Err(Error::ViewerFailed {
                problem: "the app has made a winit event loop, and winit allows a process only one".into(),
                remedy: "draw into a window of the app's with `View::show`, or use `Viewer::off_screen`",
                source: None,
            }));
        }
        Err(error) => _ = reply.send(Err(no_display(error))),
        Ok(events) => {
            #[cfg(not(windows))]
            keep_egl_usable();
            _ = reply.send(Ok(events.create_proxy()));
            if let Err(error) = events.run_app(&mut Windows::default()) {
                no_display(error).log("running the viewers' windows");
            }
        }
    }
}

impl Connection {
    /// Opens a window. The first call starts the event loop's thread.
    pub fn to_window(title: &str, mailbox: Arc<Mailbox>) -> Result<Self> {
        static PROXY: OnceLock<Result<EventLoopProxy<(u64, Request)>>> = OnceLock::new();
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let proxy = PROXY.get_or_init(|| start(run_event_loop)).clone()?;
        let connection = Self::Window(proxy, NEXT_ID.fetch_add(1, Relaxed));
        let (reply, opened) = channel();
        connection.send(Request::Open(title.into(), CloseOnDrop(mailbox), reply));
        opened.recv().map_err(|_| no_display("the connection to it has ended"))??;
        Ok(connection)
    }

    /// Starts a render thread with a headless context.
    pub fn off_screen(mailbox: Arc<Mailbox>) -> Result<Self> {
        let (sender, requests) = channel();
        start(move |reply| {
            let closer = CloseOnDrop(mailbox);
            let mut canvas = match in_drivers(|| Canvas::new(&Headless::new()?, closer.0.clone())) {
                Ok(canvas) => canvas,
                Err(error) => return drop(reply.send(Err(error))),
            };
            _ = reply.send(Ok(Self::OffScreen(sender)));
            for request in requests.iter().take_while(|request| !matches!(request, Request::Close)) {
                in_drivers(|| match request {
                    Request::Style(style) => canvas.set_style(*style),
                    Request::Save(path, reply) => _ = reply.send(canvas.save(&path)),
                    _ => closer.0.trim_spares(),
                });
            }
            in_drivers(|| drop(canvas));
        })
    }

    pub fn has_window(&self) -> bool {
        matches!(self, Self::Window(..))
    }

    /// A request to a viewer that has closed is dropped.
    pub fn send(&self, request: Request) {
        match self {
            Self::Window(proxy, id) => _ = proxy.send_event((*id, request)),
            Self::OffScreen(sender) => _ = sender.send(request),
        }
    }
}

/// The event loop's state.
#[derive(Default)]
struct Windows {
    /// The open windows, by viewer id. A window is dropped before its closer, so that the caller is woken only once the
    /// render thread has finished with it.
    open: HashMap<u64, (Window, CloseOnDrop)>,
    /// Whether the last thing that an input device did was to release one of the [`WHEEL_BUTTONS`].
    is_wheel_released: bool,
}

/// The X11 buttons that stand for a wheel, on a server with no smooth scrolling, such as Xvfb or a VNC server.
///
/// A notch presses and releases one, and winit reports a turn of the wheel for both. Only the raw device event that
/// comes before each distinguishes the two.
const WHEEL_BUTTONS: RangeInclusive<u32> = 4..=7;

fn is_closing(event: &WindowEvent) -> bool {
    match event {
        WindowEvent::CloseRequested | WindowEvent::Destroyed => true,
        WindowEvent::KeyboardInput { event, is_synthetic: false, .. } => {
            event.state.is_pressed() && event.logical_key == Key::Named(NamedKey::Escape)
        }
        _ => false,
    }
}

impl ApplicationHandler<(u64, Request)> for Windows {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        // The wheel also turns over a window that does not have the focus.
        if cfg!(not(windows)) {
            events.listen_device_events(DeviceEvents::Always);
        }
    }

    fn device_event(&mut self, _: &ActiveEventLoop, _: DeviceId, event: DeviceEvent) {
        self.is_wheel_released = match event {
            DeviceEvent::Button { button, state: ElementState::Released } if cfg!(not(windows)) => {
                WHEEL_BUTTONS.contains(&button)
            }
            _ => false,
        };
    }

    fn user_event(&mut self, events: &ActiveEventLoop, (id, request): (u64, Request)) {
        in_drivers(|| match (request, self.open.get_mut(&id)) {
            (Request::Open(title, closer, reply), _) => {
                let window = Window::new(events, title, closer.0.clone());
                let outcome = window.map(|window| _ = self.open.insert(id, (window, closer)));
                _ = reply.send(outcome);
            }
            (Request::Refresh, Some((window, closer))) => {
                closer.0.trim_spares();
                window.needs_update = true;
            }
            (Request::Style(style), Some((window, _))) => {
                window.canvas.set_style(*style);
                window.refresh();
            }
            (Request::Save(path, reply), Some((window, _))) => {
                _ = reply.send(window.canvas.save(&path));
                window.refresh();
            }
            (Request::Close, _) | (_, None) => _ = self.open.remove(&id),
        });
    }

    fn window_event(&mut self, _: &ActiveEventLoop, id: WindowId, event: WindowEvent) {
        if self.is_wheel_released && matches!(event, WindowEvent::MouseWheel { .. }) {
            return;
        }
        if is_closing(&event) {
            in_drivers(|| self.open.retain(|_, (window, _)| window.id() != id));
        } else if let Some((window, closer)) = self.open.values_mut().find(|(window, _)| window.id() == id) {
            in_drivers(|| window.handle(event)).unwrap_or_else(|error| closer.0.fail(error));
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        let advance = |(window, closer): &mut (Window, CloseOnDrop)| {
            in_drivers(|| window.advance()).unwrap_or_else(|error| closer.0.fail(error));
            window.deadline()
        };
        let next_deadline = self.open.values_mut().filter_map(advance).min();
        events.set_control_flow(next_deadline.map_or(ControlFlow::Wait, ControlFlow::WaitUntil));
    }
}
