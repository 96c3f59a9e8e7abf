//! The pan and zoom that map a window's pixels to a picture's. In both, x runs to the right and y runs down.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Camera {
    /// The point of the picture that is at the middle of the window.
    centre: [f64; 2],
    /// The width of one of the picture's pixels, in the window's pixels.
    pub scale: f64,
    /// The window's size.
    window: [f64; 2],
}

impl Camera {
    /// A camera that shows the whole picture, as large as possible. Neither size may be empty.
    pub fn fit(picture: [u32; 2], window: [u32; 2]) -> Self {
        let [picture, window] = [picture, window].map(|size| size.map(f64::from));
        Self {
            centre: picture.map(|side| side / 2.0),
            scale: (window[0] / picture[0]).min(window[1] / picture[1]),
            window,
        }
    }

    /// The same view in a window of this size.
    pub fn in_window(self, window: [u32; 2]) -> Self {
        Self { window: window.map(f64::from), ..self }
    }

    /// The point of the picture at this point of the window.
    pub fn to_picture(self, at: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| self.centre[axis] + (at[axis] - self.window[axis] / 2.0) / self.scale)
    }

    /// Moves the picture by this many of the window's pixels.
    pub fn dragged(self, by: [f64; 2]) -> Self {
        Self { centre: [0, 1].map(|axis| self.centre[axis] - by[axis] / self.scale), ..self }
    }

    /// Magnifies by `factor`, within limits, and keeps the point under `cursor` in place.
    pub fn zoomed(self, factor: f64, cursor: [f64; 2]) -> Self {
        let zoomed = Self { scale: (self.scale * factor).clamp(1.0 / 1024.0, 1024.0), ..self };
        let before = self.to_picture(cursor);
        let after = zoomed.to_picture(cursor);
        Self { centre: [0, 1].map(|axis| self.centre[axis] + before[axis] - after[axis]), ..zoomed }
    }
}
