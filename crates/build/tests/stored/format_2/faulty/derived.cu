// nvcc 13.5 compiled this, so the description lacks the field of the base.
struct Base { float mass; };
struct Body : Base { float charge; };

__global__ void ratio(Body body, float *to) { *to = body.charge / body.mass; }
