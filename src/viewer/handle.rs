//! [`Viewer`], the handle that the app holds. It posts arrays to a mailbox, and sends requests to the render thread.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;
use std::{fmt, time::Instant};

use super::event::Event;
use super::exit;
use super::input::ViewerInput;
use super::mailbox::Mailbox;
use super::threads::{Connection, Request};
use crate::error::{Error, Result};
use crate::show::{ArrayLayout, Style};

/// After a copy, [`Viewer::wants_frame`] is false for this many times as long as the copy took.
const IDLE_FACTOR: u32 = 20;

/// A window that shows arrays from inside your own loop.
///
/// ```no_run
/// let mut viewer = cugl::Viewer::open("field")?;
/// let mut field = vec![0f32; 640 * 480];
/// for step in 0..1000 {
///     field[step] = 1.0;
///     if !viewer.show(&field, [640, 480])? {
///         break;
///     }
/// }
/// viewer.wait()?;
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// Row 0 is at the top. Pixels are sharp when magnified and averaged when reduced. The title gives the size, the type,
/// the range in use and the array's own values under the cursor.
///
/// | Input | Effect |
/// |---|---|
/// | Wheel | Zooms about the cursor. After [`set_wheel_zooms(false)`](Self::set_wheel_zooms), only with Ctrl. |
/// | Drag | Pans |
/// | F | Fits the picture to the window. It starts out fitted, until you zoom or pan. |
/// | Space | Freezes or unfreezes the picture. Your loop keeps running. |
/// | C | Switches to the next colour map |
/// | A | Fixes the range at its current values, or makes it automatic |
/// | S | Saves the picture as `cugl-N.png` in the working directory |
/// | Esc | Closes the window |
///
/// Your loop can ask for the [`cursor`](Self::cursor) and for [`events`](Self::events).
///
/// Any number of viewers can be open, from any threads. They share one winit event loop on a thread of its own. winit
/// allows only one event loop in a process, so an app that has its own must draw with [`View::show`](crate::View::show)
/// instead. Dropping a viewer closes its window.
pub struct Viewer {
    mailbox: Arc<Mailbox>,
    connection: Connection,
    /// The earliest time at which another copy is wanted.
    next_copy: Instant,
}

impl Viewer {
    /// Opens a window.
    ///
    /// # Errors
    /// - [`Error::NoDisplay`] if there is no display to connect to.
    /// - [`Error::ViewerFailed`] if the app has made a winit event loop of its own, or the display has no OpenGL.
    pub fn open(title: &str) -> Result<Self> {
        let mailbox = Arc::new(Mailbox::default());
        Ok(Self::new(Connection::to_window(title, mailbox.clone())?, mailbox))
    }

    /// Makes a viewer with no window. Its pictures can only be written to files, with [`save`](Self::save).
    ///
    /// # Errors
    /// [`Error::Headless`] if no OpenGL context can be made without a window.
    pub fn off_screen() -> Result<Self> {
        let mailbox = Arc::new(Mailbox::default());
        Ok(Self::new(Connection::off_screen(mailbox.clone())?, mailbox))
    }

    fn new(connection: Connection, mailbox: Arc<Mailbox>) -> Self {
        exit::note_open();
        Self { mailbox, connection, next_copy: Instant::now() }
    }

    /// Shows an array, and returns whether the window is still open. The array's size and type may change at any call.
    ///
    /// This makes one copy of the array, and waits for neither the GPU nor the display. The copy of an array on the GPU
    /// is only queued. The window always draws the newest array, so it may skip some but ends on the last. `layout` may
    /// be `[width, height]` or `[width, height, channels]`.
    ///
    /// # Errors
    /// - The errors that [`View::show`](crate::View::show) returns for a layout that does not fit the array.
    /// - [`Error::TooLarge`] if the array is too large for a texture.
    /// - [`Error::InvalidArgument`] for an image with more than one layer.
    /// - [`Error::Capturing`] if the array's stream is being captured.
    ///
    /// After these errors the window keeps its picture. An error that the render thread met in drawing an earlier array
    /// is also returned here, once.
    pub fn show(&mut self, samples: &(impl ViewerInput + ?Sized), layout: impl Into<ArrayLayout>) -> Result<bool> {
        let samples = samples.as_samples()?;
        let layout = layout.into();
        let start = Instant::now();
        let len = samples.check(&layout)?;
        self.mailbox.check_size(&layout)?;
        if !self.mailbox.is_open()? {
            return Ok(false);
        }
        exit::note_caller();
        if self.mailbox.post(&samples, len, layout)? {
            self.connection.send(Request::Refresh);
        }
        self.next_copy = Instant::now() + (start.elapsed() + samples.memory.time_on_gpu(len)) * IDLE_FACTOR;
        Ok(true)
    }

    /// Whether to call [`show`](Self::show) now, for a loop that would rather skip arrays than copy every one.
    ///
    /// It is true once the window has taken the last array, provided that the copies take no more than a twentieth of
    /// the loop's time. It is also true whenever `show` would report an error or a closed window.
    ///
    /// ```no_run
    /// # let (mut viewer, field) = (cugl::Viewer::open("field")?, vec![0f32; 640 * 480]);
    /// for step in 0..1_000_000 {
    ///     // Compute.
    ///     if viewer.wants_frame() && !viewer.show(&field, [640, 480])? {
    ///         break;
    ///     }
    /// }
    /// viewer.show(&field, [640, 480])?;
    /// viewer.wait()?;
    /// # Ok::<(), cugl::Error>(())
    /// ```
    pub fn wants_frame(&self) -> bool {
        let status = self.mailbox.status();
        let is_wanted = status.is_empty || !self.connection.has_window();
        status.is_closed_or_failed || (is_wanted && Instant::now() >= self.next_copy)
    }

    /// The `[x, y]` of the array's element under the cursor, if there is one. It does not wait.
    pub fn cursor(&self) -> Option<[usize; 2]> {
        self.mailbox.cursor()
    }

    /// The clicks, keys and turns of the wheel since the last call, oldest first. It does not wait. The newest 4,096
    /// are kept.
    ///
    /// ```no_run
    /// use cugl::viewer::Event;
    /// # let (mut viewer, volume) = (cugl::Viewer::open("volume")?, vec![0f32; 64 * 64 * 64]);
    ///
    /// let mut slice = 0;
    /// while viewer.show(&volume[slice * 64 * 64..], [64, 64])? {
    ///     for event in viewer.events() {
    ///         match event {
    ///             Event::Key(key) if key == "ArrowUp" => slice = (slice + 1) % 64,
    ///             Event::Click { at: [x, y], .. } => println!("{x}, {y}, {slice}"),
    ///             _ => {}
    ///         }
    ///     }
    /// }
    /// # Ok::<(), cugl::Error>(())
    /// ```
    pub fn events(&mut self) -> impl ExactSizeIterator<Item = Event> + use<> {
        self.mailbox.take_events().into_iter()
    }

    /// Sets whether the wheel zooms without Ctrl, as it does by default. If not, it only produces
    /// [`events`](Self::events).
    pub fn set_wheel_zooms(&mut self, zooms: bool) {
        self.mailbox.zoom_needs_ctrl.store(!zooms, Relaxed);
    }

    /// Sets how values become colours.
    ///
    /// Until this is called, `u8`, `bool` and video are drawn with [`Style::new`]. Every other type gets an automatic
    /// range and the viridis colour map.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the style's [range](Style::range) is invalid. The viewer then keeps its style.
    pub fn set_style(&mut self, style: Style) -> Result<()> {
        style.check()?;
        self.connection.send(Request::Style(Box::new(style)));
        Ok(())
    }

    /// Writes the last array, or the one that the window is frozen on, as a PNG with one pixel for each element.
    ///
    /// # Errors
    /// - [`Error::NoPicture`] if no array has been shown, the array is empty, or the window has closed.
    /// - [`Error::Io`] if the file cannot be written.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (reply, outcome) = channel();
        self.connection.send(Request::Save(path.as_ref().into(), reply));
        outcome.recv().unwrap_or_else(|_| {
            // The request was dropped, so the viewer has closed. Prefer any error that it left behind.
            self.mailbox.is_open()?;
            Err(Error::NoPicture)
        })
    }

    /// Blocks until the user closes the window, which keeps showing the last picture. An off-screen viewer returns at
    /// once.
    ///
    /// # Errors
    /// Any error of the render thread that [`show`](Self::show) has not yet returned.
    pub fn wait(self) -> Result<()> {
        if self.connection.has_window() {
            self.mailbox.wait_until_closed();
        }
        self.mailbox.is_open().map(drop)
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        // The process may end next, and must not do so while the render thread is inside the driver.
        self.connection.send(Request::Close);
        self.mailbox.wait_until_closed();
    }
}

impl fmt::Debug for Viewer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.connection.has_window() { "Viewer" } else { "Viewer(off screen)" })
    }
}
