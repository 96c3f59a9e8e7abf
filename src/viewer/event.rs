//! The mouse and keyboard events that a viewer reports to the app.

/// An input event in a viewer's window, from [`Viewer::events`](crate::Viewer::events).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A mouse button was pressed and released on the picture, with no drag in between.
    Click {
        /// The `[x, y]` of the clicked element, in the array that was shown at the time. The zoom and the flip do not
        /// affect it.
        at: [usize; 2],
        /// The button that was clicked.
        button: Button,
    },
    /// A key was pressed, or is repeating. The string is the key's text, such as `a`, `A` or a space. A key with no
    /// text has the name that a browser gives it, such as `ArrowUp`, `Enter` or, for the logo key, `Meta`. The viewer's
    /// own shortcuts are reported too, and still take effect.
    Key(String),
    /// The wheel turned by this many notches, which are positive away from the user. A touchpad gives fractions.
    Wheel(f64),
}

/// A mouse button.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Button {
    /// The primary button, which also drags the picture.
    Left,
    /// The middle button, which is often the wheel.
    Middle,
    /// The secondary button.
    Right,
}
