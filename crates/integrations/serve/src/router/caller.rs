use super::error::ApiError;

const MAX_THREAD_BYTES: usize = 200;

/// Who sent a request, and which conversations are theirs.
///
/// A request names a conversation only within its caller's [`key`](Self::key)s, so it cannot reach another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    name: String,
    owner: String,
    /// What every key of this caller's starts with. Its only `/` is its last character, so none is another's prefix.
    prefix: String,
    may_approve: bool,
}

impl Caller {
    /// A caller with conversations of their own. The journal records `name` with each approval and denial.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { prefix: prefix(&name), owner: name.clone(), name, may_approve: true }
    }

    /// The same caller, with the conversations of `owner` in place of their own. The owner may be a team.
    #[must_use]
    pub fn acting_for(self, owner: &str) -> Self {
        Self { prefix: prefix(owner), owner: owner.into(), ..self }
    }

    /// Sets whether the caller may approve or amend a call, as by default. One who may not gets 403, and can still deny it.
    #[must_use]
    pub fn may_approve(self, may_approve: bool) -> Self {
        Self { may_approve, ..self }
    }

    /// The name that was given to [`new`](Self::new).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key of a conversation's session: `OWNER/THREAD`, with `%` and `/` in the owner percent-encoded.
    pub fn key(&self, thread: &str) -> Result<String, ApiError> {
        if (1..=MAX_THREAD_BYTES).contains(&thread.len()) && !thread.contains(char::is_control) {
            return Ok(format!("{}{thread}", self.prefix));
        }
        Err(ApiError::invalid(format!(
            "a thread's id has 1 to {MAX_THREAD_BYTES} bytes, and no control character"
        )))
    }

    pub(super) fn owner(&self) -> &str {
        &self.owner
    }

    pub(super) fn can_approve(&self) -> bool {
        self.may_approve
    }

    pub(super) fn prefix(&self) -> &str {
        &self.prefix
    }
}

fn prefix(owner: &str) -> String {
    owner.replace('%', "%25").replace('/', "%2F") + "/"
}
