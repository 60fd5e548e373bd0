# Every regularization technique as an ablation arm, beside the default arms that remove one part each:
#   faultwise ablate DATA --out studies/toolbox --config configs/toolbox.yaml
# Add your `physics` section, and delete the arms that you do not need.
study:
  repeats: 3   # the most seeds that an arm gets
  arms:
    - {name: L2 penalty, mechanism: a smoother function, set: {training.weight_decay: 0, training.l2: 1e-4}}
    - {name: L1 penalty, mechanism: a smoother function, set: {training.weight_decay: 0, training.l1: 1e-5}}
    - {name: input noise, mechanism: a smoother function, set: {training.input_noise: 0.3}}
    - {name: adversarial training, mechanism: a smoother function, set: {training.adversarial: 0.01}}

    - {name: whole network, mechanism: more data, set: {network.depth: all}}
    # Name a further column of your label table. Without one, this arm fails and the rest go on.
    - {name: multi-task, mechanism: more data, set: {training.tasks: fault_type}}
    # With `data.unlabelled: FOLDER`, these two also learn from samples without labels.
    - {name: masked pretraining, mechanism: more data, set: {training.pretraining: masked}}
    - {name: contrastive pretraining, mechanism: more data, set: {training.pretraining: contrastive}}

    - {name: bagging, mechanism: combined models, set: {ensemble.bagging: true}}
    - {name: mean probability, mechanism: combined models, set: {ensemble.combine: mean-probability}}
    - {name: median, mechanism: combined models, set: {ensemble.combine: median}}
    - {name: vote, mechanism: combined models, set: {ensemble.combine: vote}}
    # These three stand in for the seed ensemble, so read them beside the arm "no ensemble".
    - name: snapshots of one run
      mechanism: combined models
      set: {ensemble.members: 1, ensemble.snapshots: 3}
    - name: Monte Carlo dropout
      mechanism: combined models
      set: {ensemble.members: 1, ensemble.draws: dropout, ensemble.combine: mean-probability}
    - name: Laplace last layer
      mechanism: combined models
      set: {ensemble.members: 1, ensemble.draws: laplace, ensemble.combine: mean-probability}

    - {name: weight noise, mechanism: wider minima, set: {training.weight_noise: 0.1}}
    - {name: SGD, mechanism: wider minima, set: {training.optimizer: sgd, training.learning_rate: 0.003}}
  sweeps:
    - {key: training.learning_rate, values: [3e-4, 3e-3], mechanism: wider minima}
    - {key: training.batch_size, values: [64], mechanism: wider minima}
