//! What to do about a failed trial, judging by its words.

use crate::hosts::Host;

/// Words in an error, and their cure. `HOST` stands for the host.
type Cures = [(&'static [&'static str], &'static str)];

const LOGIN: &Cures = &[
    (&["Could not resolve"], "check the spelling, or give HOST an address in ~/.ssh/config or /etc/hosts"),
    (
        &["Permission denied (", "authentication failures"],
        "install your key with `ssh-copy-id HOST`, or name the right user as USER@HOSTNAME",
    ),
    (&["Host key verification failed"], "run `ssh HOST true` once, and check and accept the host's key"),
    (&["Connection refused"], "start sshd on HOST, or set its Port in ~/.ssh/config"),
    (&["no answer", "timed out", "No route", "unreachable"], "check that HOST is up and that no firewall blocks ssh"),
    (&["cannot run"], "install that program here, or name another with --remote-shell"),
    (&["install ringmesh", "GLIBC_"], "install this version of ringmesh on HOST, in the PATH of its logins"),
    (&["uses a terminal"], "remove RequestTTY from ~/.ssh/config, or use --remote-shell 'ssh -T'"),
    (&["srun"], "make `srun -N 1 -w HOST true` work within this allocation"),
];

const NETWORK: &Cures = &[
    (&["no port"], "widen --ports: each rank of a host needs a port"),
    (&["interface"], "give --interface names that every host has, or leave it out"),
    (&["ulimit"], "raise that limit on HOST"),
];

/// For a host on which no rank could be started.
pub(super) fn for_login(host: &Host, problem: &str) -> String {
    choose(LOGIN, host, problem, "make `ssh HOST true` work with no question asked")
}

/// For a host whose rank could not exchange messages.
pub(super) fn for_network(host: &Host, problem: &str) -> String {
    let otherwise = "let the hosts reach each other by TCP, not only by ssh: open a range of ports in their firewalls and \
                     give it as --ports; if --interface is given, check it";
    choose(NETWORK, host, problem, otherwise)
}

fn choose(cures: &Cures, host: &Host, problem: &str, otherwise: &str) -> String {
    let fitting = cures.iter().find(|(signs, _)| signs.iter().any(|sign| problem.contains(sign)));
    fitting
        .map_or(otherwise, |(_, cure)| cure)
        .replace("HOSTNAME", crate::hosts::without_user(&host.name))
        .replace("HOST", &host.name)
}
