//! The faults. Each has positions: the writes, steps or kinds of a scenario at which it can strike.

mod election;
mod isolation;
mod meddling;
mod outage;
mod request;
mod trap;
mod watch;

use testkit::Result;

use self::trap::Prey;
use crate::{
    harness::{Clean, Run},
    scenario::Scenario,
};

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(crate) enum Fault {
    Crash,
    LostReply,
    FailedRequest,
    StuckObject,
    EditInFlight,
    ReplacedInFlight,
    SlowWatch,
    SlowList,
    Downtime,
    MissedStep,
    CutWatch,
    ExpiredWatch,
    FailedPage,
    HungRequest,
    SilentWatch,
    Forbidden,
    NoEvents,
    MissingKind,
    Outage,
    LeaseBlocked,
    LeaderFrozen,
    LeaseDeleted,
    Terminated,
    Drift,
    ChildDeleted,
    NameTaken,
    ForegroundDeletion,
    NamespaceDeletion,
    SpecVariants,
    LongestNames,
    Undecodable,
    ServerRestart,
}

/// Whether a run got as far as its fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Struck,
    Missed,
}

impl Fault {
    /// The others wait out a timeout or a Lease, or measure time.
    pub(crate) fn is_short(self) -> bool {
        !matches!(
            self,
            Self::HungRequest
                | Self::SilentWatch
                | Self::Outage
                | Self::LeaseBlocked
                | Self::LeaderFrozen
                | Self::LeaseDeleted
                | Self::NameTaken
                | Self::NamespaceDeletion
                | Self::SpecVariants
                | Self::ServerRestart
        )
    }

    /// Whether its positions are requests, of which a run may make more than the clean one did.
    pub(crate) fn counts_requests(self) -> bool {
        self.prey().is_some()
    }

    pub(crate) fn positions(self, scenario: &Scenario, clean: &Clean) -> usize {
        let (steps, kinds, children) = (scenario.steps.len(), scenario.kinds.len(), scenario.children.len());
        match self {
            Self::Crash | Self::LostReply | Self::FailedRequest | Self::EditInFlight | Self::ReplacedInFlight => {
                self.prey().map_or(0, |prey| prey.count(clean))
            }
            Self::SlowWatch => kinds * steps,
            Self::SlowList | Self::MissingKind => kinds,
            Self::Downtime | Self::CutWatch | Self::ExpiredWatch => steps,
            Self::MissedStep | Self::FailedPage => steps - 1,
            Self::Forbidden => outage::methods(clean).len(),
            Self::Drift => scenario.drift.len(),
            Self::ChildDeleted | Self::NameTaken => children,
            Self::ForegroundDeletion => children.min(1),
            Self::NamespaceDeletion => scenario.kinds[0].namespace.iter().len(),
            Self::SpecVariants | Self::Undecodable => scenario.variants.iter().len(),
            Self::HungRequest | Self::LeaderFrozen | Self::Terminated => 2,
            Self::StuckObject
            | Self::SilentWatch
            | Self::NoEvents
            | Self::Outage
            | Self::LeaseBlocked
            | Self::LeaseDeleted
            | Self::LongestNames
            | Self::ServerRestart => 1,
        }
    }

    pub(crate) async fn inflict(self, mut run: Run<'_>, position: usize) -> Result<Reach> {
        let run = &mut run;
        match self {
            Self::Crash => return request::crash(run, position).await,
            Self::LostReply => return request::lose_reply(run, position).await,
            Self::FailedRequest => return request::fail(run, position).await,
            Self::EditInFlight => return request::edit_in_flight(run, position).await,
            Self::ReplacedInFlight => return request::replace_in_flight(run, position).await,
            Self::StuckObject => isolation::refuse_object(run).await,
            Self::Undecodable => isolation::store_undecodable(run).await,
            Self::HungRequest => request::hang(run, position).await,
            Self::SilentWatch => watch::silence(run).await,
            Self::SlowWatch => watch::slow_watch(run, position).await,
            Self::SlowList => watch::slow_list(run, position).await,
            Self::Downtime => watch::downtime(run, position, 1).await,
            Self::MissedStep => watch::downtime(run, position, 2).await,
            Self::CutWatch => watch::cut(run, position).await,
            Self::ExpiredWatch => watch::expire(run, position).await,
            Self::FailedPage => watch::fail_page(run, position + 1).await,
            Self::Forbidden => outage::forbid(run, position).await,
            Self::NoEvents => outage::refuse_events(run).await,
            Self::MissingKind => outage::hide_kind(run, position).await,
            Self::Outage => outage::refuse_all(run).await,
            Self::ServerRestart => outage::restart_server(run).await,
            Self::LeaseBlocked => election::block_lease(run).await,
            Self::LeaderFrozen => election::freeze(run, position).await,
            Self::LeaseDeleted => election::delete_lease(run).await,
            Self::Terminated => election::terminate(run, position).await,
            Self::Drift => meddling::drift(run, position).await,
            Self::ChildDeleted => meddling::delete_child(run, position).await,
            Self::NameTaken => meddling::take_name(run, position).await,
            Self::ForegroundDeletion => meddling::delete_in_foreground(run).await,
            Self::NamespaceDeletion => meddling::delete_namespace(run).await,
            Self::SpecVariants => meddling::vary_spec(run).await,
            Self::LongestNames => meddling::lengthen_names(run).await,
        }
        .map(|()| Reach::Struck)
    }

    fn prey(self) -> Option<Prey> {
        match self {
            Self::Crash | Self::LostReply => Some(Prey::Write),
            Self::FailedRequest => Some(Prey::Request),
            Self::EditInFlight | Self::ReplacedInFlight => Some(Prey::Change),
            _ => None,
        }
    }
}
