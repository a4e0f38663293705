//! A Weld-like functional IR: types, text form, checker, optimizer and backend interface.
