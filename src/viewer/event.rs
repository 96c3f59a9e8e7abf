//! What the user does in a viewer's window.

/// Something that the user has done, from [`Viewer::events`](crate::Viewer::events).
///
/// A place is the `[x, y]` of an element of the array that the window showed then, whatever the zoom or the flip.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A button went down and up on the picture, with no drag between.
    Click {
        /// Where.
        at: [usize; 2],
        /// Which.
        button: Button,
    },
    /// A key went down, or repeats. It is the key's text, such as `a`, `A` or a space, or else its name as in a browser,
    /// such as `ArrowUp`, `Enter` or, for the logo key, `Meta`. The viewer's own keys still do their jobs.
    Key(String),
    /// The wheel turned by so many notches, which are positive away from the user. A touchpad gives fractions.
    Wheel(f64),
}

/// One of a mouse's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Button {
    /// It also drags the picture.
    Left,
    /// Often the wheel.
    Middle,
    /// The secondary one.
    Right,
}
