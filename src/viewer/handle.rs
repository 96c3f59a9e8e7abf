//! The caller's end of a viewer.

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

/// How many times as long as a copy took passes before another is wanted.
const REST: u32 = 20;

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
/// Row 0 is at the top. Pixels are sharp when magnified and averaged when reduced. The title gives the size, the type, the
/// range in use and the array's own values under the cursor.
///
/// | Input | Does |
/// |---|---|
/// | Wheel, drag | Zooms about the cursor, pans. With Ctrl the wheel zooms even if it is [yours](Self::set_wheel_zooms). |
/// | F | Fits the picture to the window, as it is until you zoom or pan |
/// | Space | Freezes the picture, or lets it go on. Your loop runs meanwhile. |
/// | C | The next colour map |
/// | A | Fixes the range as it is, or makes it automatic |
/// | S | Saves the picture as `cugl-N.png` in the working directory |
/// | Esc | Closes the window |
///
/// Your loop can ask for the [`cursor`](Self::cursor) and for [`events`](Self::events).
///
/// Any number can be open, from any threads. They share a winit event loop on a thread of their own, and winit allows a
/// process one: an app that has its own draws with [`View::show`](crate::View::show) instead. Dropping a viewer closes its window.
pub struct Viewer {
    mailbox: Arc<Mailbox>,
    connection: Connection,
    /// When the last copy is paid for.
    rested: Instant,
}

impl Viewer {
    /// Opens a window. With no display it fails with [`Error::NoDisplay`].
    pub fn open(title: &str) -> Result<Self> {
        let mailbox = Arc::new(Mailbox::default());
        Ok(Self::new(Connection::to_window(title, mailbox.clone())?, mailbox))
    }

    /// A viewer with no window, whose pictures are only [`save`](Self::save)d.
    pub fn off_screen() -> Result<Self> {
        let mailbox = Arc::new(Mailbox::default());
        Ok(Self::new(Connection::off_screen(mailbox.clone())?, mailbox))
    }

    fn new(connection: Connection, mailbox: Arc<Mailbox>) -> Self {
        exit::note_open();
        Self { mailbox, connection, rested: Instant::now() }
    }

    /// Gives the window an array, and says whether that is still open. Its size and type may change at any call.
    ///
    /// It makes one copy, which for an array on the GPU is only queued, and waits for neither the GPU nor the display. The
    /// window draws the newest array each time, so it ends on the last. `layout` may be `[width, height]` or
    /// `[width, height, channels]`. After an error the picture stays. One in drawing an earlier array is returned here.
    pub fn show(&mut self, samples: &(impl ViewerInput + ?Sized), layout: impl Into<ArrayLayout>) -> Result<bool> {
        let (lent, layout, start) = (samples.lend()?, layout.into(), Instant::now());
        let len = lent.check(&layout)?;
        self.mailbox.check_size(&layout)?;
        if !self.mailbox.is_open()? {
            return Ok(false);
        }
        exit::note_caller();
        if self.mailbox.post(&lent, len, layout)? {
            self.connection.send(Request::Refresh);
        }
        self.rested = Instant::now() + (start.elapsed() + lent.bytes.time_on_gpu(len)) * REST;
        Ok(true)
    }

    /// Whether a loop that would rather skip an array than copy it should [`show`](Self::show) one now.
    ///
    /// It should once the window has taken the last, as long as those copies stay within a twentieth of the loop's time,
    /// and whenever `show` has an error or a closed window to tell of.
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
        let (has_news, is_taken) = self.mailbox.status();
        has_news || (is_taken || !self.connection.has_window()) && Instant::now() >= self.rested
    }

    /// The `[x, y]` of the array's element under the cursor, if there is one. It does not wait.
    pub fn cursor(&self) -> Option<[usize; 2]> {
        self.mailbox.cursor()
    }

    /// The clicks, keys and turns of the wheel since the last call, oldest first. It does not wait. The newest 4,096 are kept.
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

    /// Whether the wheel alone zooms, as it does at first. If not, it only makes [`events`](Self::events).
    pub fn set_wheel_zooms(&mut self, zooms: bool) {
        self.mailbox.leaves_wheel.store(!zooms, Relaxed);
    }

    /// Sets how values become colours. Until then the range is automatic for all but `u8`, `bool` and video, and one
    /// channel of any other is in viridis. After an error the style stays.
    pub fn set_style(&mut self, style: Style) -> Result<()> {
        style.check().map(|()| self.connection.send(Request::Style(Box::new(style))))
    }

    /// Writes the last array, or the one that the window is frozen on, as a PNG of its own size.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (reply, outcome) = channel();
        self.connection.send(Request::Save(path.as_ref().into(), reply));
        outcome.recv().unwrap_or_else(|_| self.mailbox.is_open().and(Err(Error::NoPicture)))
    }

    /// Keeps the last picture up until the window is closed. Off screen it returns at once.
    pub fn wait(self) -> Result<()> {
        if self.connection.has_window() {
            self.mailbox.wait_until_closed();
        }
        self.mailbox.is_open().map(drop)
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        // The process may end next, and must not do so while the other thread is inside the driver.
        self.connection.send(Request::Close);
        self.mailbox.wait_until_closed();
    }
}

impl fmt::Debug for Viewer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.connection.has_window() { "Viewer" } else { "Viewer(off screen)" })
    }
}
