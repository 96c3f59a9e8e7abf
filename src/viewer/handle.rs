//! The caller's end of a viewer.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::{fmt, time::Instant};

use super::input::ViewerInput;
use super::mailbox::{Budget, Bytes, Mailbox};
use super::threads::{Connection, Request};
use crate::error::{Error, Result};
use crate::show::{ArrayLayout, SampleType, Style};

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
/// | Wheel, drag | Zooms about the cursor, pans |
/// | F | Fits the picture to the window, as it is until you zoom or pan |
/// | Space | Freezes the picture, or lets it go on. Your loop runs meanwhile. |
/// | C | The next colour map |
/// | A | Fixes the range as it is, or makes it automatic |
/// | S | Saves the picture as `cugl-N.png` in the working directory |
/// | Esc | Closes the window |
///
/// Any number can be open, from any threads. They share a winit event loop on a thread of their own, and winit allows a
/// process one: an app that has its own draws with [`View::show`](crate::View::show) instead. Dropping a viewer closes its window.
pub struct Viewer {
    mailbox: Arc<Mailbox>,
    connection: Connection,
    budget: Budget,
}

impl Viewer {
    /// Opens a window. With no display it fails with [`Error::NoDisplay`].
    pub fn open(title: &str) -> Result<Self> {
        let mailbox = Arc::new(Mailbox::default());
        Ok(Self { connection: Connection::to_window(title, mailbox.clone())?, mailbox, budget: Budget::new() })
    }

    /// A viewer with no window, whose pictures are only [`save`](Self::save)d.
    pub fn off_screen() -> Result<Self> {
        let mailbox = Arc::new(Mailbox::default());
        Ok(Self { connection: Connection::off_screen(mailbox.clone())?, mailbox, budget: Budget::new() })
    }

    /// Offers an array to the window, and says whether that is still open. Its size and type may change at any call.
    ///
    /// It queues a copy and returns, waiting for neither the GPU nor the display. To keep those copies to a twentieth of
    /// your loop's time it skips arrays, but never the first few after a pause. `layout` may be `[width, height]` or
    /// `[width, height, channels]`. An error in drawing an earlier array is returned here.
    pub fn show(&mut self, samples: &(impl ViewerInput + ?Sized), layout: impl Into<ArrayLayout>) -> Result<bool> {
        self.offer(samples.lend()?, layout.into(), false)
    }

    /// [`show`](Self::show) that never skips, for the last array of a fast loop, or one to be saved.
    pub fn show_now(&mut self, samples: &(impl ViewerInput + ?Sized), layout: impl Into<ArrayLayout>) -> Result<bool> {
        self.offer(samples.lend()?, layout.into(), true)
    }

    fn offer(&mut self, (bytes, sample): (Bytes, SampleType), layout: ArrayLayout, must: bool) -> Result<bool> {
        let (len, start) = (bytes.check(sample, &layout)?, Instant::now());
        if !self.mailbox.is_open()? {
            return Ok(false);
        }
        if self.budget.allows(start) || must {
            let overwrites = self.mailbox.post(&bytes, len, sample, layout)?;
            self.budget.spend(start.elapsed() + bytes.time_on_gpu(len), overwrites);
            if !overwrites {
                self.connection.send(Request::Refresh);
            }
        }
        Ok(true)
    }

    /// Sets how values become colours. Until then the range is automatic for all but `u8` and video, and one channel that
    /// is not `u8` is in viridis.
    pub fn set_style(&mut self, style: Style) {
        self.connection.send(Request::Style(Box::new(style)));
    }

    /// Writes the last array that was not skipped, or the one that the window is frozen on, as a PNG of its own size.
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
