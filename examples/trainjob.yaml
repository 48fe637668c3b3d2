# A smoke test on four pods, for Kubeflow Trainer v2. Read the report with:
#   kubectl logs -l jobset.sigs.k8s.io/jobset-name=ddpdoctor-smoke --tail=-1
# It fits the Trainer's schema, and its command has run with the variables that the Trainer sets. It has not run on a
# real Kubernetes.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch-with-shared-memory # the stock runtime leaves /dev/shm at 64 MiB. If you have your own, use that
  labels:
    trainer.kubeflow.org/framework: torch
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: node # the Trainer looks for this name
                      volumeMounts:
                        - name: shm
                          mountPath: /dev/shm
                  volumes:
                    - name: shm
                      emptyDir:
                        medium: Memory
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: ddpdoctor-smoke
spec:
  runtimeRef:
    kind: TrainingRuntime
    name: torch-with-shared-memory
  trainer:
    image: registry.example/your-job:latest # with ddpdoctor added, as the Containerfile beside this file does
    numNodes: 4
    resourcesPerNode:
      limits:
        nvidia.com/gpu: 8
    # Pods can start minutes apart.
    command: [ddpdoctor, smoke, --timeout, "300"]
    # For the training job itself, use:
    # command: [ddpdoctor, run, --timeout, "120", --stop-on-hang, --, torchrun, train.py]
    env:
      # So that the lists of good and bad hosts name nodes rather than pods.
      - name: DDPDOCTOR_NODE_NAME
        valueFrom:
          fieldRef:
            fieldPath: spec.nodeName
