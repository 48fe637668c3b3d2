// Every finding: its name in the code, its id, its cause, its fix, and what completes "In PyTorch this shows as ...".
// Scripts rely on the ids: add freely, never rename. `ddpdoctor explain CODE` prints a row, and the build's target
// `findings_page` writes docs/findings.md from them all.

SECTION("Launch", "")
FINDING(launch_variable_missing, "launch-variable-missing",
  "A launch variable such as `RANK` is unset, misspelt or not a valid number",
  "Set the variable, or start the job with torchrun, which sets it", "a ValueError from init_process_group")
FINDING(invalid_init_method, "invalid-init-method",
  "PyTorch rejects the URL or rendezvous setting, or the nodes use different rendezvous methods",
  "Use the corrected value that the finding prints, on every node", "")
FINDING(local_rank_flag, "local-rank-flag",
  "The launcher passes `--local-rank` and the script expects `--local_rank`, or the reverse",
  "Make the script accept both spellings, or read the variable `LOCAL_RANK`", "")
FINDING(missing_ranks, "missing-ranks",
  "Fewer ranks or nodes joined than expected, `--rdzv-id` is left out on some nodes, or a running job has lost a rank",
  "Start the missing ones. If they were started, read their own reports", "a silent hang in init_process_group")
FINDING(host_unreachable, "host-unreachable",
  "ssh could not reach a listed host, trust its key or log in, found no usable ddpdoctor there, or lost its "
  "connection", "Try ssh to that host by hand. Add `--copy` if ddpdoctor is not installed there", "")
FINDING(duplicate_rank, "duplicate-rank", "Two processes have the same rank", "Give each process a different rank",
  R"(a hang, then "wait timeout after")")
FINDING(rank_out_of_range, "rank-out-of-range", "A rank is negative, or is not below the world size or number of nodes",
  "Number the ranks from 0", "")
FINDING(world_size_mismatch, "world-size-mismatch",
  "Nodes disagree on the world size or number of nodes, or more joined than it allows",
  "Give every node the same count", "a hang at start-up")
FINDING(stray_characters, "stray-characters",
  "A number has white space around it, as happens in a script with Windows (CRLF) line endings",
  "Save the script with Unix line endings", "")
FINDING(duplicate_hostname, "duplicate-hostname",
  "Several nodes have the same hostname; the report numbers them `name#2`", "Give each node its own hostname", "")
FINDING(collective_mismatch, "collective-mismatch",
  "Ranks call different collectives or built different models, or ddpdoctor was given different commands, sweeps or "
  "training flags on different nodes", "Make the same calls on every rank, and give every node the same flags", "")
FINDING(backend_unavailable, "backend-unavailable",
  "The back end or transport doesn't exist, or the nodes disagree on it. Or a node lacks the GPU, NCCL, RDMA device "
  "or PyTorch that it needs, or its PyTorch was built without it", "Use the working alternative that the finding names",
  "")
FINDING(tensor_unsupported, "tensor-unsupported",
  "NCCL was given CPU tensors, or the job's PyTorch can't reduce or broadcast its tensors",
  "Use Gloo, or another build of PyTorch", R"("No backend type associated with device type")")

SECTION("The job", "With [the job's command](job.md), or `--python`.")
FINDING(environment_mismatch, "environment-mismatch",
  "Nodes differ in Python, PyTorch, the launcher, the script or a package that it imports. This is an error if one "
  "of them is missing", "Install the same versions on every node",
  "a ModuleNotFoundError on one node, and a hang on the rest")
FINDING(path_missing, "path-missing",
  "The script or a program is missing (an error), or a host file or a path among the arguments is missing (a warning)",
  "Copy it to that node, or mount it there", R"("No such file or directory")")
FINDING(invalid_file, "invalid-file", "Python can't compile the script, or a launcher can't read a file of its own",
  "Correct that line, and save it as plain UTF-8", "")
FINDING(rehearsal_failed, "rehearsal-failed",
  "The real launcher or PyTorch failed while it ran ddpdoctor's test script, and its output shows no known cause",
  "Read the error that the finding quotes", "")

SECTION("Rendezvous", "")
FINDING(master_unresolved, "master-unresolved",
  "The master's name, or the name that c10d publishes, doesn't resolve or does so slowly",
  "Use an IP address instead of the name",
  R"("The IPv6 network addresses of ... cannot be retrieved", though IPv6 is not the cause)")
FINDING(master_not_local, "master-not-local", "The master address doesn't lead to the node that runs rank 0",
  "Use that node's address as the master address", R"("The client socket has timed out" or "has failed to connect")")
FINDING(master_unreachable, "master-unreachable",
  "There is no route to the master, no such host, or nothing listening on its port. This is a warning if only the "
  "first of the name's addresses doesn't answer", "Correct the address, or start that node",
  R"("The client socket has timed out" or "has failed to connect")")
FINDING(rendezvous_no_host, "rendezvous-no-host", "No torchrun recognises the c10d endpoint as its own",
  "Add `--rdzv-conf is_host=1` on the endpoint's node", R"("The connection to the C10d store has failed")")
FINDING(port_in_use, "port-in-use",
  "Another process has the port; its pid, command, owner and age are given where visible",
  "Use another port, or kill that process if it is left over from an earlier job",
  R"("EADDRINUSE" or "Address already in use")")
FINDING(port_blocked, "port-blocked",
  "A firewall stops the master port or the ephemeral ports, or drops idle connections",
  "Use another port or network, or ask the administrator to open the ports", "a hang that ends in a timeout")
FINDING(file_store_not_shared, "file-store-not-shared", "The store's folder is not shared, writable or lockable",
  "Use another folder, or a `tcp://` URL", "a silent hang in init_process_group")
FINDING(file_store_stale, "file-store-stale", "The store file holds an earlier job's keys",
  "Use a new file name, or remove the old file", R"("Connection refused", from connecting to the last job's addresses)")
FINDING(join_refused, "join-refused",
  "Another ddpdoctor process answered, but has a different token, version, user, job or master. The group that "
  "refused the node reports this as an info",
  "Use [the same settings on every node](network.md#who-may-join), or another port", "")
FINDING(one_sided_view, "one-sided-view",
  "This node reached no other node, so the finding lists only what can be seen from here",
  "Run ddpdoctor on every node", "")
FINDING(slow_reverse_lookup, "slow-reverse-lookup", "DNS takes 2 s or more to give the name of the master's address",
  "Repair DNS, or name the address in `/etc/hosts`",
  R"(a slow start, with "The hostname of the client socket cannot be retrieved")")

SECTION("Addresses and paths", "These apply to NCCL's addresses too, with `NCCL_SOCKET_IFNAME` as the fix.")
FINDING(address_family_mismatch, "address-family-mismatch", "Gloo will use IPv4 on some nodes and IPv6 on others",
  "Set `GLOO_SOCKET_IFNAME` on each node to its interface on the shared network",
  R"("address family mismatch" or "ss1.ss_family == ss2.ss_family")")
FINDING(loopback_address, "loopback-address",
  "A hostname resolves to a loopback address, as it does by default on Debian and Ubuntu",
  "Set `GLOO_SOCKET_IFNAME` on each node to its interface on the shared network",
  R"("Gloo connectFullMesh failed" with "Connection refused")")
FINDING(hostname_unresolved, "hostname-unresolved",
  "A node can't resolve its own name, does so slowly, or has one that is too long for PyTorch",
  "Set `GLOO_SOCKET_IFNAME`, or add the hostname to `/etc/hosts`",
  R"x("Unable to resolve hostname to a (local) address" or a gaierror)x")
FINDING(interface_not_found, "interface-not-found",
  "`GLOO_SOCKET_IFNAME` names no interface that has an address, or names a different number of interfaces on some "
  "nodes", "Set it to a name that `ip -br address` shows on that node", R"("Unable to find address for")")
FINDING(unreachable_address, "unreachable-address",
  "Gloo will advertise an address that other nodes can't reach (on a container bridge, link-local, behind NAT or on "
  "an unshared network), or a proxy takes the connections",
  "Set `GLOO_SOCKET_IFNAME`, or use a network without NAT or the proxy",
  R"("Gloo connectFullMesh failed" or "Connect timeout")")
FINDING(route_mismatch, "route-mismatch",
  "The route to other nodes uses a different network card from the one that the job chose, as when subnets overlap",
  "Add a route over the chosen card, or give each card its own subnet",
  "a slow job, or a hang where rp_filter is strict")
FINDING(mtu_black_hole, "mtu-black-hole", "Small packets get through, but full-sized ones are dropped",
  "Use another network, or lower the MTU to the size that passed", "a hang at the first large collective")
FINDING(data_corruption, "data-corruption",
  "Data arrives changed and the network doesn't notice, or a collective or a matrix product gives wrong values",
  "Keep jobs off that node", "wrong values, with no error")
FINDING(slow_link, "slow-link",
  "A path can't move the test payload within the timeout, the group gets under 5% of its network cards' stated "
  "speed, an RDMA port reports a low rate, or in `bench` or `smoke` one path is slower than the others",
  "Look for packet loss or congestion", "")

SECTION("Collectives and lost peers", "")
FINDING(collective_failed, "collective-failed", "Gloo or NCCL failed, although every network path passed its own test",
  "Read the error that the finding quotes", "")
FINDING(collective_timeout, "collective-timeout",
  "A collective did not finish in time, or all ranks of a running job are in one that does not finish",
  "In a job's logs, suspect the rank that printed no timeout. In ddpdoctor's own tests, raise `--timeout` to see "
  "whether it is slow or stuck", R"("Timed out waiting")")
FINDING(peer_died, "peer-died", "A rank or a ddpdoctor process was interrupted, killed or cut off",
  "Read that node's logs", "")
FINDING(rank_stalled, "rank-stalled",
  "A rank or a ddpdoctor process stopped running, is stuck in the kernel, or keeps the others waiting",
  "Run `ddpdoctor ps` to see what it is doing, and check whether its node is suspended or swapping", "")

SECTION("NCCL and GPUs", "")
FINDING(nccl_version, "nccl-version", "Nodes have different versions of NCCL, or NCCL was not built for the GPU",
  "Install the same PyTorch on every node", "")
FINDING(nccl_config, "nccl-config",
  "NCCL misreads a conf file or a value, a fast path is switched off, `NCCL_COMM_ID` is set, or NCCL mistakes two "
  "machines for one", "Correct or remove the setting", "")
FINDING(gpu_driver, "gpu-driver",
  "The NVIDIA driver is missing or not loaded, is the toolkit's stub, doesn't match the kernel module, is too old "
  "for the job's CUDA, or doesn't answer", "Follow the finding's fix, which depends on the cause", "")
FINDING(fabric_manager, "fabric-manager",
  "CUDA gives error 802, a GPU has not joined its NVLink fabric, or NCCL can't use NVLS",
  "Start or restart `nvidia-fabricmanager`; `NCCL_NVLS_ENABLE=0` is a workaround",
  R"("Error 802: system not yet initialized")")
FINDING(gpu_assignment, "gpu-assignment",
  "`CUDA_VISIBLE_DEVICES` is invalid, there are more ranks than GPUs, two ranks use one GPU, or a GPU accepts no "
  "more processes", "Correct `CUDA_VISIBLE_DEVICES`, or start one rank per GPU", "")
FINDING(gpu_out_of_memory, "gpu-out-of-memory",
  "A job ran out of GPU memory, a GPU has under 512 MiB free (an error) or under half free (a warning), or the sizes "
  "of `bench` or a `train` run don't fit", "Kill the process that holds the memory, or use less",
  R"("CUDA out of memory")")
FINDING(gpu_hardware, "gpu-hardware",
  "A GPU is dead, lost or missing, or has uncorrected errors, a failed row remapping or NVLinks down. Or a copy, a "
  "matrix product or a memory test on it fails, hangs or is wrong, or it raises a hardware Xid",
  "Reset the GPU, reboot the node, or have the GPU reseated or replaced, as the finding says", "")
FINDING(gpu_peer_access, "gpu-peer-access", 
  "A copy between two GPUs fails, hangs or is wrong, or NCCL passes only without direct copies",
  "Switch off ACS or the IOMMU; `NCCL_P2P_LEVEL=NVL` and `NCCL_P2P_DISABLE=1` are workarounds",
  "a silent hang at the first collective")

SECTION("RDMA", "")
FINDING(rdma_path, "rdma-path",
  "A port is down or a rail is gone, a GID is empty or wrong, link layers differ, packets don't get through, or NCCL "
  "passes only without RDMA",
  "Use the GID that passed, or send the finding to the administrator; `NCCL_NET=Socket` is a workaround", "")
FINDING(rdma_mtu, "rdma-mtu", "Ports have different MTUs, or a switch drops full-sized packets",
  "Set the same MTU on all ports and switches", "a hang at the first large collective")
FINDING(rdma_unused, "rdma-unused",
  "There is RDMA hardware, but NCCL would use TCP. This is an error if other nodes would use RDMA",
  "Remove the setting that disables RDMA, or give the container the RDMA devices and libibverbs providers", "")
FINDING(gpudirect_off, "gpudirect-off",
  "NCCL sends through the host's memory, although a GPU and its RDMA card share a PCIe switch or similar nodes use "
  "GPUDirect RDMA", "Load `nvidia_peermem`, or use NVIDIA's open driver", "")
FINDING(memlock_limit, "memlock-limit",
  "The limit on locked memory is under 256 MiB, and memory beyond it can't be registered for RDMA",
  "Raise `ulimit -l` where the job starts", R"("Call to ibv_reg_mr failed")")

SECTION("Hosts", "")
FINDING(shm_too_small, "shm-too-small",
  "NCCL has several ranks on a node whose `/dev/shm` has under 1 GB free, or a job filled it",
  "Enlarge `/dev/shm`, as with Docker's `--shm-size`; `NCCL_SHM_DISABLE=1` is a workaround",
  R"("Error while creating shared memory segment", or a bus error)")
FINDING(file_limit, "file-limit", "The limit on open files is under twice what one Gloo group of this size needs",
  "Raise `ulimit -n` where the job starts", R"("Too many open files")")
FINDING(cpu_binding, "cpu-binding",
  "The ranks are bound to too few of the node's CPUs: they all share one, or have under one each with GPUs, or under "
  "two each with NCCL between nodes", "Give srun `--cpus-per-task`, or mpirun `--bind-to none`", "")
FINDING(host_out_of_memory, "host-out-of-memory",
  "A job's rank was killed because memory ran out, or the cgroup leaves a rank under 256 MiB (1 GiB with GPUs). In "
  "`bench`, some sizes don't fit (a warning), or none fits or the one that `--min-busbw` judges doesn't (an error). "
  "In `train`, the run doesn't fit (an error)",
  "Ask for more memory, use smaller sizes, or run fewer ranks on that node", "")

SECTION("Sweeps", "")
FINDING(invalid_sweep, "invalid-sweep",
  "The root rank is not in the group that formed, or the sweep would have too many rows for a group of this size",
  "Give `-r` a rank in the group, or ask for fewer rows", "")
FINDING(low_bandwidth, "low-bandwidth",
  "Bus bandwidth is below `--min-busbw` or under half of a baseline's, or links are far under their ports' stated "
  "speed (an info)", "Run `ddpdoctor bench`, whose verdict says where the speed is lost", "")

SECTION("Training", "")
FINDING(invalid_data, "invalid-data",
  "A node's `--data` is unusable or differs from the others', or the data doesn't suit a group of this size",
  "Copy the files again, or use a smaller `--batch-size`", "")
FINDING(replicas_diverged, "replicas-diverged", "An averaged gradient is wrong, or the ranks' weights differ",
  "Keep jobs off that node", "a worse model, with no error")
FINDING(not_converged, "not-converged",
  "The loss is not finite, or accuracy is too low to pass, although the gradients were correct",
  "Use the default `--lr`, and check that the labels belong to the images", "")
FINDING(rank_exception, "rank-exception", "A rank failed by itself, with an exception or a crash",
  "Read the error that the finding quotes. Run `ddpdoctor train --engine both` to see whether the PyTorch install is "
  "at fault", "")
FINDING(slow_compute, "slow-compute",
  "A rank computes 2.5 times slower than the others, or in `smoke` a device is slower than others of its model",
  "Look for other work, a CPU limit or heat there", "")

SECTION("The user's program", "From [`explain`](explain.md) and [`ps`](ps.md).")
FINDING(index_out_of_range, "index-out-of-range", "A token id, a label or another index is past the end of its table",
  "Compare the largest with the embedding's size or the number of classes",
  "a device-side assertion, then any CUDA, cuBLAS or cuDNN error")
FINDING(unused_parameters, "unused-parameters", "Some parameters got no gradient in a step, and DDP waited for them",
  "Remove or freeze them, or pass `find_unused_parameters=True`", "")
FINDING(marked_ready_twice, "marked-ready-twice",
  "A parameter got its gradient twice in a step, most often through reentrant checkpointing",
  "Checkpoint with `use_reentrant=False`", "")
FINDING(hangup, "hangup", "The job's terminal closed, which ends torchrun even under nohup",
  "Use tmux, setsid or a scheduler", "")
FINDING(storage_fault, "storage-fault", "A disk or a quota is full, a file system failed, or a checkpoint is damaged",
  "Free space or write elsewhere, and resume from an undamaged checkpoint", "")
FINDING(extension_build, "extension-build", "A kernel or an extension that is compiled as the job starts could not be built",
  "Give every node a compiler and PyTorch's version of CUDA, or build it beforehand", "")
FINDING(package_mismatch, "package-mismatch",
  "A package is missing, or was built for other versions of the packages that it depends on",
  "Install compatible versions in the job's own Python", "")
FINDING(framework_config, "framework-config",
  "The settings of DeepSpeed, FSDP, Megatron, vLLM or Ray don't suit each other, the model or the number of GPUs",
  "Change the setting that the finding names", "")
FINDING(job_cancelled, "job-cancelled", "A person, a time limit or the scheduler ended a job that had not failed",
  "Ask for more time, or resume from a checkpoint", "")
FINDING(slow_rank, "slow-rank", "A running job waits for one rank, step after step",
  "Check where that rank's time goes: its DataLoader, its computing, or waiting for a CPU", "")
FINDING(orphan_process, "orphan-process",
  "Workers outlived their launcher, and keep their GPUs and ports. `check` also reports the ranks of any other "
  "running job (an info)", "Kill them by pid",
  R"("Address already in use", or GPU memory that is taken, in the next job)")

SECTION("Smoke tests", "[The manual](smoke.md#naming-a-node) has the thresholds.")
FINDING(slow_node, "slow-node", "A node sends or receives slowly with all partners, or is slower than the baseline",
  "Keep jobs off that node", "")
FINDING(slow_gpu_link, "slow-gpu-link",
  "A copy to a GPU or between two GPUs, or the allreduce within a node, is slower than comparable ones, or a PCIe "
  "link has too few lanes", "Reseat the GPU, or reset it", "")
FINDING(slow_uplink, "slow-uplink",
  "Traffic between groups of nodes is slower than within a group, for one pair alone or when all send at once",
  "Keep a job within one group, or look at the links between the switches", "")
FINDING(packet_loss, "packet-loss",
  "A node or a pair of nodes loses packets even at a rate too low to cause congestion",
  "Look at the cable, transceiver and switch port", "")
FINDING(link_errors, "link-errors", "CRC, symbol, checksum or carrier errors rose during the test, or a link flapped",
  "Look at the cable, transceiver and switch port", "")
FINDING(node_busy, "node-busy",
  "Other work on the node explains a low result, prevented a measurement, or holds a GPU (an info)",
  "Run the test again when the node is idle", "")
FINDING(node_mismatch, "node-mismatch",
  "Nodes differ in GPUs, network card, MTU, link speed or clock time, or their hardware differs from the baseline's",
  "Make the nodes match, or give a job nodes of one kind", "")

SECTION("Comparing reports", "")
FINDING(regression, "regression",
  "A speed is lower than in the earlier report by more than noise; a warning if other work was running",
  "Run the test again to rule out noise, then run `ddpdoctor smoke` to find the slow node or link", "")
FINDING(setting_changed, "setting-changed",
  "A node, an address, a version, a limit or a variable differs from the earlier report (an info)",
  "If there is a new fault, undo the changes one at a time", "")

SECTION("Any command", "")
FINDING(not_tested, "not-tested",
  "Something that the verdict depends on was not understood, read or tested. It is a warning, and makes the verdict "
  "`incomplete` unless there is an error", "Follow the finding's fix, which says how to get that part tested", "")
