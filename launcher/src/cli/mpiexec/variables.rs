//! The variables of other launchers. Each stands for some flag, and fills in only what the options leave open.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use super::Translation;
use super::table::{Effect, Row, Section};
use crate::cli::Variable;
use crate::cli::options::parse_ranks;
use crate::job::Program;
use crate::{Error, JobOptions, Result};

/// How the names begin that only a launcher reads. Those that the table lacks have no effect.
const OF_LAUNCHERS: [&str; 6] = ["OMPI_MCA_", "HYDRA_", "MPIEXEC_", "I_MPI_HYDRA_", "I_MPI_JOB_", "I_MPI_PIN_"];
/// Slurm gives this value to the variables with which other launchers pass arguments to `srun`.
const SET_BY_SLURM: &str = "--external-launcher";
/// Interfaces that are never preferred here.
const LOCAL_INTERFACES: [&str; 5] = ["lo", "127.", "docker", "virbr", "br-"];

/// By its name in the table: the user's words for a variable, and its value.
type Settings = BTreeMap<String, (String, OsString)>;

/// For `mpiexec`.
pub(in crate::cli) fn with_variables(options: JobOptions, programs: &[Program]) -> Result<JobOptions> {
    let mut settings = settings(&options, programs);
    let mut options = apply(options, &mut settings, &[Section::ClusterVariables, Section::Variables])?;
    let unknown = settings.into_iter().filter(|(name, _)| OF_LAUNCHERS.iter().any(|start| name.starts_with(start)));
    options.foreign.ignored.extend(unknown.map(|(_, (words, _))| words));
    Ok(options)
}

/// For ringmesh's own commands, which take only what describes the cluster.
pub(crate) fn with_cluster_variables(options: JobOptions) -> Result<JobOptions> {
    let mut settings = settings(&options, &[]);
    apply(options, &mut settings, &[Section::ClusterVariables])
}

/// Whether the value of a switch turns it on.
pub(super) fn is_on(value: &str) -> bool {
    !["0", "f", "false", "no", "off", "disable"].iter().any(|off| value.trim().eq_ignore_ascii_case(off))
}

fn settings(options: &JobOptions, programs: &[Program]) -> Settings {
    let given = options.variables.iter().chain(programs.iter().flat_map(|program| &program.environment));
    let mut settings = Settings::new();
    for (name, value) in
        env::vars_os().chain(given.filter_map(Variable::resolve)).filter(|(_, value)| !value.is_empty())
    {
        let name = name.to_string_lossy();
        if ["OMP", "PRTE_MCA_", "HYDRA_", "MPI", "I_MPI_"].iter().any(|start| name.starts_with(start)) {
            settings.insert(name.replace("PRTE_MCA_", "OMPI_MCA_"), (name.into_owned(), value));
        }
    }
    for (name, value) in &options.foreign.parameters {
        settings.insert(format!("OMPI_MCA_{name}"), (format!("--mca {name}"), value.clone()));
    }
    settings
}

/// Removes from `settings` what it uses.
fn apply(mut options: JobOptions, settings: &mut Settings, sections: &[Section]) -> Result<JobOptions> {
    let threads = settings.remove("OMP_NUM_THREADS");
    if settings.is_empty() {
        return Ok(options);
    }
    let mut state = Translation { foreign: std::mem::take(&mut options.foreign), ..Translation::default() };
    state.foreign.omp_threads = threads.and_then(|(_, value)| value.into_string().ok());
    for row in sections.iter().flat_map(|section| section.rows()) {
        let mut set = Vec::from_iter(row.names().filter_map(|name| settings.remove(name)));
        set.retain(|(_, value)| value != SET_BY_SLURM);
        set.sort_by_key(|(words, _)| !words.starts_with("--"));
        if let Some((words, value)) = set.first() {
            state.variable(row, words, value)?;
        }
    }
    state.apply_pinning();
    if !state.flags.is_empty() {
        let fallback = JobOptions::from_flags("mpiexec", state.flags);
        options
            .fill_from(fallback.map_err(|error| Error::usage(format!("{error} (from another launcher's variable)")))?);
    }
    Ok(JobOptions { foreign: state.foreign, ..options })
}

impl Translation {
    pub(super) fn variable(&mut self, row: Row, words: &str, value: &OsString) -> Result<()> {
        let text = value.to_string_lossy();
        match (row.effect, row.first_name()) {
            (Effect::SameAs(flag), _) if !flag.contains("VALUE") && !is_on(&text) => {}
            (Effect::SameAs(flag), _) => return self.substitute(flag, Some(("VALUE", value)), words),
            (Effect::NotNeeded, _) => {}
            (_, "HYDRA_ENV") => self.foreign.withholds_environment |= text == "none",
            (_, "MPIEXEC_PORT_RANGE") if text == "0:0" || text == "0" => {}
            (_, "MPIEXEC_PORT_RANGE") => self.pass("--ports", text.replace(':', "-")),
            (_, "MPIEXEC_TIMEOUT") if text.trim().parse().is_ok_and(|seconds: f64| seconds <= 0.0) => {}
            (_, "MPIEXEC_TIMEOUT") => self.pass("--time-limit", value),
            (_, "I_MPI_PERHOST") if parse_ranks(&text).is_ok() => self.pass("--per-host", value),
            (_, "OMPI_MCA_orte_set_default_slots") if parse_ranks(&text).is_ok() || text == "cores" => {
                (self.foreign.default_slots, self.foreign.is_open_mpi) = (parse_ranks(&text).ok(), true);
            }
            (_, "OMPI_MCA_plm_rsh_agent") => self.pass("--remote-shell", text.split(" : ").next().unwrap_or_default()),
            (_, "OMPI_MCA_mca_base_env_list") => {
                text.split(';').filter(|item| !item.is_empty()).try_for_each(|item| self.export(item.into()))?;
            }
            (_, "OMPI_MCA_btl") => {
                let names =
                    |wanted: &[&str]| text.trim_start_matches('^').split(',').any(|name| wanted.contains(&name));
                let allows = |wanted: &[&str]| names(wanted) != text.starts_with('^');
                match (allows(&["tcp"]), allows(&["sm", "vader"])) {
                    (true, false) => self.pass("--transport", "tcp"),
                    (_, true) if text.starts_with('^') || !names(&["openib", "uct", "ofi", "usnic", "ugni"]) => {}
                    _ => self.ignore(words),
                }
            }
            (_, "OMPI_MCA_btl_tcp_if_include") if !text.contains('/') => self.pass("--interface", value),
            (_, "OMPI_MCA_btl_tcp_if_exclude")
                if text.split(',').all(|name| LOCAL_INTERFACES.iter().any(|start| name.starts_with(start))) => {}
            _ => self.ignore(words),
        }
        Ok(())
    }
}
