// The description has one `Node` for both instances, and one `Key`.
template <class T> struct Tree {
    struct Box { T low, high; };
    struct Node { Box box; };
    struct Key { int bits; };
    Node root;
};

__global__ void first(Tree<float>::Node node, float *to) { *to = node.box.high - node.box.low; }
__global__ void second(Tree<int>::Node node, int *to) { *to = node.box.high - node.box.low; }
__global__ void whole(const Tree<int> *tree, int *to) { *to = tree->root.box.high; }
__global__ void keys(Tree<float>::Key a, Tree<int>::Key b, int *to) { *to = a.bits + b.bits; }
