name: dropout
