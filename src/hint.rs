//! Advice to the optimiser.

/// Marks the branch that calls it as rare, so that the other gets the registers and the inlining.
#[cold]
#[inline]
pub(crate) fn rarely() {}

/// Takes a rare branch out of a hot loop. What a `move` closure captures is copied inside the
/// branch, whereas an argument that is passed by its address would have to live in memory all
/// along.
#[inline(always)]
pub(crate) fn out_of_line<T>(action: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn call<T>(action: &mut Option<impl FnOnce() -> T>) -> T {
        action.take().expect("it is called once")()
    }
    rarely();
    call(&mut Some(action))
}
