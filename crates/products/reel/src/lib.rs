//! A video pipeline: a director writes a script, a designer for each shot makes its card, and ffmpeg renders them.
//!
//! The agents are declared in `director.toml`. All that they decide is in the session, so a [`Reel`] goes on from
//! wherever its process was killed.
//!
//! ```no_run
//! use hames::AgentProfile;
//! use hames_reel::{PROFILE, Reel, director, scripted};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let director = director(&AgentProfile::from_toml(PROFILE)?, scripted()).await?;
//! let reel = Reel::create("tides").await?;
//! reel.make(&director, Some("Why there are two tides a day"), |now| println!("{now:?}")).await?;
//! # Ok(())
//! # }
//! ```

mod card;
mod costs;
mod director;
mod film;
mod reel;
mod render;
mod scripted;

pub use card::{Card, Colour};
pub use costs::Cost;
pub use director::{PROFILE, director};
pub use reel::{Reel, Stage, Status};
pub use render::{Clip, Job};
pub use scripted::scripted;
