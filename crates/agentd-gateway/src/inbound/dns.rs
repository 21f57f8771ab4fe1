//! Answers the container's look-ups with loopback addresses. Nothing is asked of a real resolver.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::{Arc, Mutex};

use agentd_core::network::{Access, Host, Names, NetworkEvent, Relays, Target};
use agentd_host::net::Datagram;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

use super::host_masker::HostMasker;
use crate::journal::Journal;

const TIME_TO_LIVE_SECONDS: u32 = 3600;

pub struct Resolver {
    names: Mutex<Names>,
    host_masker: HostMasker,
    journal: Arc<Journal>,
}

impl Resolver {
    pub fn new(access: &Access, host_masker: HostMasker, journal: Arc<Journal>) -> Self {
        Self { names: Mutex::new(Names::new(access)), host_masker, journal }
    }

    /// Gives a name the address that an earlier daemon gave it.
    pub fn replay(&self, event: &NetworkEvent) {
        if let NetworkEvent::Lookup { name } = event {
            self.names.lock().unwrap().assign(name);
        }
    }

    pub fn relays(&self) -> Relays {
        self.names.lock().unwrap().relays()
    }

    /// What a connection that arrived at `local` wants to reach.
    pub fn target_at(&self, local: SocketAddrV4) -> Option<Target> {
        self.names.lock().unwrap().target_at(local)
    }

    pub async fn serve(self: Arc<Self>, mut lookups: BoxStream<'static, Datagram>) {
        while let Some(lookup) = lookups.next().await {
            if let Some(answer) = self.answer(&lookup.bytes) {
                (lookup.reply)(answer).await;
            }
        }
    }

    fn answer(&self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        if query.has_flags(PacketFlag::RESPONSE) {
            return None;
        }
        let question = query.questions.first()?;

        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());

        if question.qtype == QTYPE::TYPE(TYPE::A) {
            let host = question.qname.to_string().parse().ok();
            match host.and_then(|host| self.address_for(host)) {
                Some(address) => reply.answers.push(ResourceRecord::new(
                    question.qname.clone(),
                    CLASS::IN,
                    TIME_TO_LIVE_SECONDS,
                    RData::A(address.into()),
                )),
                None => *reply.rcode_mut() = RCODE::NameError,
            }
        }
        reply.build_bytes_vec_compressed().ok()
    }

    /// A name that will be refused gets one too, so that the refusal can say why.
    fn address_for(&self, host: Host) -> Option<Ipv4Addr> {
        let host = self.host_masker.host(host);

        let mut names = self.names.lock().unwrap();
        let is_new = names.assign(&host);
        if is_new {
            self.journal.record(NetworkEvent::Lookup { name: host.clone() });
        }
        names.address_of(&host)
    }
}
