//! The model of redrives and discards, and of the passes over the parked events that they need.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use super::world::{Number, World};
use crate::model::{
    delivery::scheduler::{Input, Origin, PassKind},
    event::filter::Verdict,
    storage::parked,
};

#[derive(Clone, Copy)]
pub(super) struct Request {
    before: SystemTime,
    /// The kind of event that it is narrowed to.
    only: Option<u8>,
}

pub(super) struct Discard {
    request: Request,
    /// Whether each origin is still to be read.
    unread: [bool; 2],
}

pub(super) struct Pass {
    kind: PassKind,
    read: BTreeSet<Number>,
    /// The events that were parked after it began.
    pub newly_parked: BTreeSet<Number>,
}

impl World {
    pub(super) fn ask_for_redrive(&mut self, only: Option<u8>) {
        self.abandon_pass();
        self.wait(Duration::from_mins(2));
        self.redrive = Some(Request { before: self.now.wall, only });
        // An event from less than a minute ahead cannot be told from one that a broker with a faster clock has parked.
        for parked in &mut self.parked {
            if !parked::is_before(parked.at, self.now.wall, self.now.wall + Duration::from_mins(10)) {
                parked.at += Duration::from_hours(1);
            }
        }
    }

    pub(super) fn ask_for_discard(&mut self, only: Option<u8>) {
        self.wait(Duration::from_millis(1));
        self.discard = Some(Discard { request: Request { before: self.now.wall, only }, unread: [true; 2] });
        let waiting = self.leases.iter().rev().filter(|(_, it)| it.origin == Origin::Channel && it.job.is_none());
        let selected: Vec<_> =
            waiting.filter(|(_, it)| self.is_to_be_discarded(it.number)).map(|(&id, _)| id).collect();
        for id in selected {
            self.step(Input::Discard(id));
        }
        self.abandon_pass();
        self.step(Input::Discarding(true));
    }

    /// After a crash, a discard that was not done begins again.
    pub(super) fn resume_discard(&mut self) {
        self.discard.take_if(|discard| discard.unread == [false; 2]);
        if let Some(discard) = &mut self.discard {
            discard.unread = [true; 2];
            self.step(Input::Discarding(true));
        }
    }

    pub(super) fn is_to_be_discarded(&self, number: Number) -> bool {
        self.discard.as_ref().is_some_and(|&Discard { request: Request { before, only }, .. }| {
            let event = &self.events[number];
            event.published < before && before <= self.now.wall && only.is_none_or(|kind| kind == event.kind)
        })
    }

    pub(super) fn is_discarding(&self) -> bool {
        self.discard.as_ref().is_some_and(|discard| discard.unread != [false; 2])
    }

    /// Ends the discard's search of the channel, if all of it has been read.
    pub(super) fn advance_discard(&mut self) -> bool {
        let is_read =
            self.scheduler.wants(Origin::Channel) && self.scheduler.held(Origin::Channel) == self.channel.len();
        is_read && self.finish_reading(Origin::Channel)
    }

    fn finish_reading(&mut self, origin: Origin) -> bool {
        let was_unread = self.discard.as_mut().is_some_and(|it| std::mem::take(&mut it.unread[origin as usize]));
        if was_unread && !self.is_discarding() {
            self.check_discard_is_done();
            self.step(Input::Discarding(false));
        }
        was_unread
    }

    /// Such an event is younger than the redrive, whatever a clock that has stepped says.
    pub(super) fn was_parked_during_pass(&self, number: Number) -> bool {
        self.pass.as_ref().is_some_and(|pass| pass.newly_parked.contains(&number))
    }

    pub(super) fn is_redriving(&self) -> bool {
        self.redrive.is_some() || self.pass.is_some() || self.needs_release || self.is_discarding()
    }

    /// Whether the redrive's `only` selects an event.
    pub(super) fn is_selected(&self, number: Number) -> bool {
        self.redrive.is_some_and(|redrive| redrive.only.is_none_or(|kind| kind == self.events[number].kind))
    }

    /// The next parked event of the pass, when it was parked, and whether the pass asks for it.
    pub(super) fn next_parked(&mut self) -> Option<(Number, SystemTime, bool)> {
        let pass = self.pass.as_mut()?;
        let (next, kind) = (self.parked.iter().find(|parked| pass.read.insert(parked.number))?, pass.kind);
        self.needs_release |= next.is_behind && !kind.sends();
        let is_covered = self.redrive.is_some_and(|redrive| parked::is_before(next.at, redrive.before, self.now.wall));
        Some((next.number, next.at, kind.asks_for(next.is_behind, || is_covered && self.is_selected(next.number))))
    }

    pub(super) fn note_kept(&mut self, number: Number) {
        let is_earlier = |other: Number| other < number && self.events[other].key == self.events[number].key;
        let was_free = self.pass.as_ref().is_some_and(|pass| pass.kind.sends())
            && !self.parked.iter().any(|other| is_earlier(other.number));
        let is_held_back = was_free || self.verdict(number) != Verdict::Passes;
        self.parked.iter_mut().filter(|it| it.number == number).for_each(|it| it.was_held_back |= is_held_back);
    }

    /// Begins or ends a pass over the parked events, if it is time for that.
    pub(super) fn advance_pass(&mut self) -> bool {
        let Some(pass) = &self.pass else { return self.begin_pass() };
        let (kind, is_read) = (pass.kind, self.parked.iter().all(|parked| pass.read.contains(&parked.number)));
        if !(is_read && self.scheduler.wants(Origin::Parked) && self.scheduler.held(Origin::Parked) == 0) {
            return false;
        }
        self.pass = None;
        self.step(Input::PassEnded);
        match kind {
            PassKind::Keys => {}
            PassKind::Discard => drop(self.finish_reading(Origin::Parked)),
            PassKind::Release => self.needs_release = false,
            PassKind::Redrive(_) => self.redrive = None,
        }
        true
    }

    fn begin_pass(&mut self) -> bool {
        let redrive = self.redrive.filter(|_| self.rules.can_send);
        let needed = [
            self.scheduler.needs_pass().then_some(PassKind::Keys),
            self.discard.as_ref().filter(|it| it.unread[Origin::Parked as usize]).map(|_| PassKind::Discard),
            (self.needs_release && self.rules.can_send).then_some(PassKind::Release),
            redrive.map(|redrive| PassKind::Redrive(redrive.before.try_into().unwrap())),
        ];
        let Some(kind) = needed.into_iter().flatten().next().filter(|_| self.scheduler.is_reading()) else {
            return false;
        };
        self.pass = Some(Pass { kind, read: BTreeSet::new(), newly_parked: BTreeSet::new() });
        self.step(Input::PassBegan);
        true
    }

    pub(super) fn abandon_pass(&mut self) {
        self.pass = None;
        self.give_back(Origin::Parked);
    }
}
